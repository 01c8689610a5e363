"""A leader whose Lease lapses in mid-pass, and is then renewed, makes up the writes it dropped."""

import pytest

from stepwell.controller.live.workers import Threads
from stepwell.kube.errors import NotLeader
from stepwell.manifests.kinds import Kind
from stepwell_lab.capacity_requests import request
from tests.simulation.objects import workload
from tests.simulation.stage import ON_DEMAND, intercept, scale, start, status

GROUP_LABEL = "stepwell.dev/node-group"


@pytest.fixture
def run():
    """A cluster at rest, whose operator treats a job's errors as the real one does."""
    run = start(ON_DEMAND)
    scale(run, workload("web", 3000), 1, then_wait=400)

    def run_all(jobs):
        for job in jobs:
            Threads().run_all([job])

    run.process.run_all = run_all
    return run


def lapse(run, seconds):
    until = run.world.clock.now + seconds

    def require_lease(*_):
        if run.world.clock.now < until:
            raise NotLeader

    intercept(run, "patch", require_lease)


def test_a_dropped_write_to_a_node_is_made_up(run):
    lapse(run, seconds=5)
    run.world.api.patch(Kind.NODE, "on-demand-1", {"metadata": {"labels": {GROUP_LABEL: None}}})
    run.wait(15)
    assert GROUP_LABEL in run.world.api.get(Kind.NODE, "on-demand-1")["metadata"]["labels"]


def test_a_dropped_status_is_made_up(run):
    before = status(run, "on-demand")
    lapse(run, seconds=5)
    run.world.api.patch(Kind.NODE_GROUP, "on-demand", {"spec": {"hourlyPrice": 2}})
    run.wait(15)
    assert status(run, "on-demand") != before


def test_a_dropped_answer_to_a_request_is_made_up(run):
    lapse(run, seconds=5)
    asked = request("job", {"absent": 1})
    asked["metadata"]["namespace"] = "default"
    run.world.api.create(Kind.PROVISIONING_REQUEST, asked)
    run.wait(15)
    assert "status" in run.world.api.get(Kind.PROVISIONING_REQUEST, "job", "default")
