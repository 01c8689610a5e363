"""A node is on its way until its slices appear, and a wrong prediction is not bought twice."""

import msgspec
import pytest

from stepwell.core.model.devices import (
    Attribute,
    Claim,
    Device,
    DeviceClass,
    DeviceRequest,
    Dra,
    Published,
    ResourceSlice,
)
from stepwell.core.model.groups import NodeSettings
from stepwell.manifests.device_selectors import evaluate
from stepwell.manifests.status import read_memory
from tests.core.scene import pods

NVIDIA = "gpu.nvidia.com"
WHOLE_GPU = (
    f"device.driver == '{NVIDIA}'",
    f"device.attributes['{NVIDIA}'].type == 'gpu'",
)
CLAIMS = (Claim(((DeviceRequest("gpu", NVIDIA, WHOLE_GPU),),)),)


def card(kind="gpu"):
    return Device(NVIDIA, (Attribute(f"{NVIDIA}/type", "string", kind),))


def publish(scene, **by_node):
    slices = tuple(
        ResourceSlice(d.driver, n, 1, 1, n, (Published("0", d),)) for n, d in by_node.items()
    )
    scene.more["dra"] = Dra({NVIDIA: DeviceClass(WHOLE_GPU)}, slices, frozenset(), evaluate)


def mismatch(plan):
    return next(
        (c.message for c in plan.groups["gpu"].conditions if c.type == "TemplateMismatch"), ""
    )


@pytest.fixture(params=[(), (card(),)], ids=["catalogue", "spec"])
def joined(scene, request):
    """A pod has bought a node, which is Ready and has published nothing yet."""
    scene.group(
        "gpu",
        has={"nvidia.com/gpu": 1},
        cloud={"gpus": 1},
        node=NodeSettings(devices=request.param),
    )
    publish(scene)
    scene.pending = list(pods("train", cpu=100, shape={"device_claims": CLAIMS}))
    assert scene.buys() == {"gpu": 1}
    scene.answer("gpu", 1)
    scene.machine("gpu", "n1")
    scene.step(1)
    scene.node("gpu", "n1", age=0, has={"nvidia.com/gpu": 0})
    return scene


def test_a_ready_node_is_on_its_way_until_its_slices_appear(joined):
    for _ in range(5):
        plan = joined.step(100)
        assert (plan.groups["gpu"].upcoming, plan.purchases, plan.unplaced) == (1, [], [])
    publish(joined, n1=card())
    plan = joined.step(1)
    assert (plan.groups["gpu"].ready, plan.planned[0].node, mismatch(plan)) == (1, "n1", "")


def test_another_driver_that_publishes_first_does_not_end_the_wait(joined):
    publish(joined, n1=Device("dra.net"))
    plan = joined.step(100)
    assert (plan.groups["gpu"].upcoming, plan.unplaced, mismatch(plan)) == (1, [], "")


def test_a_driver_that_never_publishes_stops_the_buying_until_the_spec_changes(joined):
    joined.step(1)
    assert "n1 published no ResourceSlice" in mismatch(joined.step(600))
    joined.remove("gpu", "n1")
    assert [joined.buys(3600) for _ in range(5)] == [{}] * 5
    joined.edit("gpu", generation=2)
    assert joined.buys(1) == {"gpu": 1}


def test_a_wrong_prediction_costs_one_node_and_is_named(joined):
    publish(joined, n1=card("mig"))
    assert [joined.buys(30) for _ in range(10)] == [{}] * 10
    assert f"ResourceSlices of {NVIDIA} show another" in mismatch(joined.step())
    joined.remove("gpu", "n1")
    assert joined.buys(60) == {}


def test_published_devices_are_stored_and_outlive_the_last_node(joined):
    publish(joined, n1=card())
    joined.step(1)
    memory = joined.memory.groups["gpu"]
    stored = msgspec.json.decode(msgspec.json.encode(memory, enc_hook=dict))
    assert read_memory({"memory": stored}).devices == {"type": ((card(), 1),)}


def test_a_group_with_only_a_device_plugin_is_not_kept_waiting_by_a_class(scene):
    scene.group("gpu", has={"nvidia.com/gpu": 1}, cloud={"gpus": 1})
    publish(scene)
    scene.node("gpu", "n1", age=5)
    assert (scene.step().groups["gpu"].ready, mismatch(scene.step(590))) == (1, "")
