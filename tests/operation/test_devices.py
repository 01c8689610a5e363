"""Device claims and ProvisioningRequests, with the real scheduler and stand-in drivers."""

import pytest

from stepwell_lab import capacity_requests, workloads
from stepwell_lab.devices import (
    NEURON,
    NVIDIA,
    claim_template,
    claiming,
    device_class,
    inferentia,
    t4,
    wanted,
)
from stepwell_lab.nodes import is_true

QUICKLY = {"scaleDown": {"after": "2s"}}


def add_driver(lab, driver):
    lab.api.create(device_class(driver))
    lab.api.create(claim_template(driver.partition(".")[0], wanted(driver)))


def test_claims_start_empty_groups_once_each_down_the_ladder_and_the_nodes_go_with_the_pods(lab):
    lab.add_group("cpu", "m5.large", priority=9)
    lab.add_group("spot", "g4dn.xlarge", spot=True, priority=2, **QUICKLY)
    lab.add_group("gpu", "g4dn.xlarge", priority=1, **QUICKLY)
    lab.add_group("inferentia", "inf2.xlarge", **QUICKLY)
    lab.cloud.set_stock("spot", 0)
    lab.kubelets.configure(device_delay=4, slices={NVIDIA: [t4()]})
    lab.kubelets.configure("inferentia", slices={NEURON: [inferentia("inf2.xlarge")]})
    add_driver(lab, NVIDIA)
    add_driver(lab, NEURON)
    lab.start_operator()
    lab.deploy("train", 2, **claiming("gpu"))
    lab.deploy("infer", 1, **claiming("neuron"))
    lab.wait_for(lambda: lab.running() == 3, 60)
    launched = {name: lab.cloud.launched(name) for name in ("cpu", "spot", "gpu", "inferentia")}
    assert launched == {"cpu": 0, "spot": 0, "gpu": 2, "inferentia": 1}
    lab.wait_for(lambda: "570.86.15" in str(lab.status("gpu")["memory"]["devices"]))
    assert [lab.status(name)["state"] for name in ("gpu", "inferentia")] == ["Ready", "Ready"]
    for app in ("train", "infer"):
        lab.scale(app, 0)
    lab.wait_for(lambda: not lab.cloud.instances(), 60)


@pytest.mark.extended
def test_a_driver_that_never_publishes_stops_the_buying(lab):
    lab.add_group("gpu", "g4dn.xlarge", scaleUp={"provisionTimeout": "6s", "backoff": "1s"})
    lab.kubelets.configure(slices={})
    add_driver(lab, NVIDIA)
    lab.start_operator()
    lab.deploy("train", 1, **claiming("gpu"))
    lab.wait_for(lambda: "no ResourceSlice" in lab.condition("gpu", "TemplateMismatch")["message"])
    lab.wait_for(lambda: not lab.cloud.instances(), 60)
    lab.stays(lambda: lab.cloud.launched() == 1, 15)


def test_a_request_is_provisioned_only_when_whole_through_a_shortage_and_a_kill(lab):
    lab.api.create(capacity_requests.definition())
    lab.add_group("spot", "m5.large", spot=True, priority=2)
    lab.add_group("on-demand", "m5.large", priority=1)
    lab.cloud.set_stock("spot", 2)
    lab.kubelets.configure(join_delay=2, ready_delay=1, ready_spread=6)
    lab.api.create(capacity_requests.pod_template("worker", cpu="1500m"))
    lab.api.create(capacity_requests.request("job", {"worker": 4}))
    lab.api.create(capacity_requests.request("other", {"worker": 1}, "example.com/unknown"))
    operator = lab.start_operator()
    lab.wait_for(lambda: lab.cloud.launched("on-demand"))
    assert "default/job" in lab.stepwell("status").stdout
    operator.kill()
    lab.start_operator()

    def request(name="job"):
        return lab.api.get("ProvisioningRequest", name)

    lab.wait_for(lambda: is_true(request(), "Provisioned"), 90)
    assert lab.ready_nodes()["on-demand"] == 4
    assert "room is kept on 4 nodes" in lab.stepwell("why", "provreq/job").stdout
    admitted = {"annotations": capacity_requests.consuming("job"), "restartPolicy": "Never"}
    for n in range(4):
        lab.api.create(workloads.pod(f"job-{n}", cpu="1500m", **admitted))
    lab.wait_for(lambda: lab.running() == 4)
    lab.wait_for(lambda: "used" in request()["status"]["provisioningClassDetails"].values())
    assert (lab.cloud.launched("spot"), lab.cloud.launched("on-demand")) == (2, 4)
    assert "status" not in request("other")
    assert "example.com/unknown" in lab.events("RequestIgnored")[0]["message"]
