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
from stepwell.core.model.resources import GPU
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


def publish(scene, count=1, serving="", **by_node):
    slices = tuple(
        ResourceSlice(d.driver, n, 1, 1, n, tuple(Published(str(i), d) for i in range(count)))
        for n, d in by_node.items()
    )
    classes = {NVIDIA: DeviceClass(WHOLE_GPU, serving)}
    scene.more["dra"] = Dra(classes, slices, frozenset(), evaluate)


def mismatch(plan):
    return next(
        (c.message for c in plan.groups["gpu"].conditions if c.type == "TemplateMismatch"), ""
    )


@pytest.fixture(params=[(), (card(),)], ids=["catalogue", "spec"])
def joined(scene, request):
    """A pod has bought a node, which is Ready and has published nothing yet."""
    scene.group(
        "gpu",
        has={GPU: 1},
        cloud={"gpus": 1},
        node=NodeSettings(devices=request.param),
    )
    publish(scene)
    scene.pending = list(pods("train", cpu=100, shape={"device_claims": CLAIMS}))
    assert scene.buys() == {"gpu": 1}
    scene.answer("gpu", 1)
    scene.machine("gpu", "n1")
    scene.step(1)
    scene.node("gpu", "n1", age=0, has={GPU: 0})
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
    scene.group("gpu", has={GPU: 1}, cloud={"gpus": 1})
    publish(scene)
    scene.node("gpu", "n1", age=5)
    assert (scene.step().groups["gpu"].ready, mismatch(scene.step(590))) == (1, "")


@pytest.fixture
def four_cards(scene):
    """A group's only node, with no slices yet."""
    scene.group("gpu", has={GPU: 4}, cloud={"gpus": 4})
    scene.node("gpu", "n1", has={GPU: 0})
    return scene


def lose_the_node_and_claim_four(scene):
    scene.remove("gpu", "n1")
    publish(scene)
    claims = (Claim(((DeviceRequest("gpu", NVIDIA, WHOLE_GPU, count=4),),)),)
    scene.pending = list(pods("train", cpu=100, shape={"device_claims": claims}))


@pytest.mark.parametrize("left", [{"count": 3, "n1": card()}, {}], ids=["a card", "the driver"])
def test_what_fails_on_a_groups_last_node_says_nothing_of_the_next(four_cards, left):
    publish(four_cards, 4, n1=card())
    four_cards.step(1)
    publish(four_cards, **left)
    four_cards.step(700)
    lose_the_node_and_claim_four(four_cards)
    assert four_cards.buys(60) == {"gpu": 1}


def test_fewer_cards_than_the_catalogues_are_believed_for_some_hours_and_not_for_ever(four_cards):
    publish(four_cards, 3, n1=card())
    four_cards.step(1)
    lose_the_node_and_claim_four(four_cards)
    assert [four_cards.buys(wait) for wait in (60, 2 * 3600, 5 * 3600)] == [{}, {}, {"gpu": 1}]


def test_a_driver_that_used_to_publish_and_fails_on_a_new_node_stops_the_buying(joined):
    publish(joined, n1=card())
    joined.step(1)
    joined.remove("gpu", "n1")
    publish(joined)
    assert joined.buys(60) == {"gpu": 1}
    joined.answer("gpu", 1)
    joined.machine("gpu", "n2")
    joined.step(1)
    joined.node("gpu", "n2", age=0, has={GPU: 0})
    joined.step(1)
    assert "n2 published no ResourceSlice" in mismatch(joined.step(600))
    joined.remove("gpu", "n2")
    assert [joined.buys(3600) for _ in range(5)] == [{}] * 5


def join_for_a_plain_request(scene, serving="", **fields):
    """The better of two groups has delivered a node, which is Ready and shows no GPU yet."""
    for name, priority in (("gpu", 1), ("other", 0)):
        scene.group(name, priority, has={GPU: 1}, cloud={"gpus": 1})
    publish(scene, serving=serving)
    scene.pending = pods("plain", cpu=100, requests={GPU: 1})
    assert scene.buys() == {"gpu": 1}
    scene.answer("gpu", 1)
    scene.machine("gpu", "n1")
    scene.step(1)
    scene.node("gpu", "n1", age=0, has={GPU: 0}, **fields)


def test_a_compute_domain_does_not_end_the_wait_for_the_device_plugin(scene):
    join_for_a_plain_request(scene)
    publish(scene, n1=Device("compute-domain.nvidia.com"))
    assert [scene.buys(30) for _ in range(4)] == [{}] * 4


def test_a_plain_request_that_a_class_serves_waits_for_a_labelled_nodes_slices(scene):
    join_for_a_plain_request(scene, GPU, labels={"nvidia.com/dra-kubelet-plugin": "true"})
    assert [scene.buys(30) for _ in range(4)] == [{}] * 4
    publish(scene, serving=GPU, n1=card())
    assert [each.node for each in scene.step(1).planned] == ["n1"]


@pytest.fixture
def without_a_plugin(scene):
    """The better group's only node showed its card through DRA alone, and has gone."""
    join_for_a_plain_request(scene)
    publish(scene, n1=card())
    scene.pending = []
    scene.step(1)
    scene.remove("gpu", "n1")
    publish(scene)
    scene.step(1)
    scene.pending = pods("later", cpu=100, requests={GPU: 1}, created=scene.now)
    return scene


def test_a_group_without_a_device_plugin_is_not_bought_for_each_plain_request(without_a_plugin):
    assert without_a_plugin.buys(3600) == {"other": 1}
    assert f"n1 shows no {GPU}" in mismatch(without_a_plugin.step())


def test_a_group_without_a_device_plugin_still_serves_claims(without_a_plugin):
    without_a_plugin.pending = pods("train", cpu=100, shape={"device_claims": CLAIMS})
    assert without_a_plugin.buys(60) == {"gpu": 1}
    assert mismatch(without_a_plugin.step()) == ""


@pytest.mark.parametrize(
    "change",
    [
        lambda scene: publish(scene, serving=GPU),
        lambda scene: scene.edit("gpu", generation=2),
        lambda scene: setattr(scene, "now", scene.now + 6 * 3600),
    ],
    ids=["a class serves them", "a new spec", "six hours"],
)
def test_a_group_without_a_device_plugin_gets_plain_requests_again(without_a_plugin, change):
    change(without_a_plugin)
    assert without_a_plugin.buys(60) == {"gpu": 1}


def test_one_node_whose_device_plugin_has_died_is_not_held_against_its_group(scene):
    scene.group("gpu", has={GPU: 1}, cloud={"gpus": 1})
    scene.node("gpu", "n1", pods("busy", requests={GPU: 1}))
    scene.node("gpu", "n2", pods("other"), has={GPU: 0})
    publish(scene, n1=card(), n2=card())
    scene.pending = pods("plain", requests={GPU: 1})
    assert scene.buys() == {"gpu": 1}


def test_a_node_bought_ahead_in_a_group_without_a_device_plugin_awaits_its_slices(without_a_plugin):
    scene = without_a_plugin
    scene.pending = []
    scene.node("gpu", "n2", age=0, has={GPU: 0})
    scene.step(1)
    scene.pending = pods("train", cpu=100, shape={"device_claims": CLAIMS}, created=scene.now)
    assert [scene.buys(30) for _ in range(4)] == [{}] * 4
