"""Several requests at once, from a client that acts as Kueue does, under random faults."""

from functools import partial
from random import Random

import pytest

from stepwell.manifests.kinds import Kind
from stepwell_lab.capacity_requests import consuming, pod_template, request
from tests.simulation.faulty import Faults
from tests.simulation.objects import ZONES, node_group, workload
from tests.simulation.stage import launches, live, running, sell_out, start

MILLICORES = 3000  # one pod to a node


class QueuedJob:
    """Makes its pods some time after its request is provisioned."""

    def __init__(self, run, name, dice):
        self.run, self.name, self.pods = run, name, dice.randint(1, 4)
        self.workload = workload(
            name, MILLICORES, kind="Job", restartPolicy="Never", annotations=consuming(name)
        )
        self.is_admitted = False
        self._pods_come_after = dice.choice([0, 5, 200])
        run.world.api.watchers.append(self._follow)
        run.world.clock.after(dice.uniform(0, 120), self._ask)

    def _ask(self):
        template = pod_template(self.name, cpu=f"{MILLICORES}m", memory="1Gi")
        asked = request(self.name, {self.name: self.pods})
        for kind, body in ((Kind.PROVISIONING_REQUEST, asked), (Kind.POD_TEMPLATE, template)):
            body["metadata"]["namespace"] = "default"
            self.run.world.api.create(kind, body)

    def _follow(self, kind, old, new):
        if kind is Kind.PROVISIONING_REQUEST and new and new["metadata"]["name"] == self.name:
            conditions = new.get("status", {}).get("conditions", ())
            holding = {each["type"] for each in conditions if each["status"] == "True"}
            if "Provisioned" in holding and not self.is_admitted:
                self.is_admitted = True
                make_pods = partial(self.run.scale, self.workload, self.pods)
                self.run.world.clock.after(self._pods_come_after, make_pods)

    def finish(self):
        self.run.scale(self.workload, 0)
        self.run.world.api.delete(Kind.PROVISIONING_REQUEST, self.name, "default")


@pytest.mark.parametrize("seed", [*range(15), 20, 97, 101])
def test_every_request_gets_room_of_its_own_and_its_pods_buy_nothing(seed):
    dice = Random(seed)
    spot = node_group("spot", priority=2, capacityType="Spot", zones=ZONES, maxNodes=6)
    run = start(spot, node_group("on-demand", zones=ZONES, maxNodes=16), binding=0.2)
    run.dice.seed(seed)
    run.faults = Faults(
        api_error=dice.choice([0, 0.02, 0.15]),
        cloud_error=dice.choice([0, 0, 0.05]),
        crash=dice.choice([0, 0.005, 0.03]),
        watch_lag=dice.choice([0, 0.5, 5]),
        call_time=dice.choice([0, 0.3, 1.5]),
    )
    if sold_out := dice.sample(ZONES, dice.randint(0, 3)):
        sell_out(run, "spot", sold_out)
    jobs = [QueuedJob(run, f"job-{n}", dice) for n in range(dice.randint(2, 4))]

    bought = None
    for _ in range(1200):
        run.wait(1)
        ready = sum(host.node.ready for host in run.world.workloads.hosts.values())
        assert ready >= sum(job.pods for job in jobs if job.is_admitted)
        if bought is None and all(job.is_admitted for job in jobs):
            bought = launches(run)
    assert [running(job.workload) for job in jobs] == [job.pods for job in jobs]
    assert launches(run) == bought
    if not (sold_out or run.faults.cloud_error):
        assert sum(bought.values()) == sum(job.pods for job in jobs)

    run.calm()
    for job in jobs:
        job.finish()
    run.wait(900)
    assert live(run) == []
