"""The operator collects garbage seldom, so a reference cycle would keep a dozen passes alive."""

import gc

import pytest

from stepwell.core.scheduling.node_info import NodeInfo
from tests.core.scene import pods


@pytest.fixture
def _no_collection():
    gc.disable()
    yield
    gc.enable()


def node_infos_alive():
    return sum(type(each) is NodeInfo for each in gc.get_objects())


@pytest.mark.usefixtures("_no_collection")
@pytest.mark.parametrize("waiting", [0, 5], ids=["saving", "buying"])
def test_a_pass_is_freed_as_it_ends(scene, waiting):
    scene.group("web")
    for name in "abc":
        scene.node("web", name, pods("web", cpu=400))
    scene.pending = pods("more", waiting)
    before = node_infos_alive()
    scene.step()
    assert node_infos_alive() == before
