"""A pod with a broken claim is told why, though the scheduler never calls it Unschedulable."""

import pytest

from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell_lab import workloads
from stepwell_lab.devices import NVIDIA, claim_template, claiming, device_class, wanted


def scheduler_error(message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "SchedulerError"}
    return {"conditions": [condition | {"message": message}]}


@pytest.mark.parametrize(
    ("template", "status", "is_stuck"),
    [
        ("absent", {}, True),
        ("gpu", scheduler_error("claim a: selector #0: CEL runtime error: no such key: x"), True),
        ("gpu", {}, False),
        ("gpu", scheduler_error("binding rejected: the object has been modified"), False),
    ],
)
def test_only_a_claim_that_cannot_work_makes_an_untried_pod_wait(template, status, is_stuck):
    inventory = Inventory()
    inventory.put(Kind.DEVICE_CLASS, device_class(NVIDIA))
    known = claim_template("gpu", wanted())
    known["metadata"]["namespace"] = "default"
    inventory.put(Kind.RESOURCE_CLAIM_TEMPLATE, known)
    inventory.put(Kind.POD, workloads.pod("train", **claiming(template)) | {"status": status})
    assert [pod.unschedulable for pod in inventory.pending()] == [is_stuck]
