"""A dead node's disks are let go once its machine is, and never before."""

from dataclasses import replace

import pytest

from stepwell.core.model.nodes import OUT_OF_SERVICE
from stepwell_providers.values import MachineState, Taint
from tests.core.scene import pods


def terminated(scene, *, claims=("default/data",), **node):
    scene.group("main")
    scene.node("main", "spare", pods("web", cpu=100))
    stuck = pods("db", owner_kind="StatefulSet", terminating=True, claims=claims)
    scene.node("main", "dead", stuck, ready=False, **node)
    scene.step()
    scene.step(15)
    assert scene.step().cloud["main"].terminations
    assert OUT_OF_SERVICE not in scene.nodes["dead"].taints
    spare, dead = scene.clouds["main"].observation.machines
    scene.observe("main", desired=1, machines=(spare, replace(dead, state=MachineState.LEAVING)))
    scene.step(1)
    return scene.nodes["dead"].taints


def test_the_taint_comes_with_the_termination_and_goes_if_the_node_is_ready_after_all(scene):
    assert OUT_OF_SERVICE in terminated(scene)
    scene.change("dead", ready=True)
    scene.step(1)
    assert OUT_OF_SERVICE not in scene.nodes["dead"].taints


@pytest.mark.parametrize(
    "node", [{"claims": ()}, {"taints": (Taint(OUT_OF_SERVICE.key, "nodeshutdown", "NoExecute"),)}]
)
def test_a_node_with_no_disks_or_with_the_users_own_taint_gets_none(scene, node):
    assert OUT_OF_SERVICE not in terminated(scene, **node)
