"""How a NodeBudget that binds is shared, and what it tells the pods that it holds back."""

import pytest
from msgspec.structs import replace

from stepwell.core.model.groups import NodeBudget
from stepwell.core.model.plan import Filling
from stepwell.core.model.selectors import HOSTNAME
from tests.core.scene import pods, spread_over


def in_namespace(namespace, waiting):
    return [replace(pod, shape=replace(pod.shape, namespace=namespace)) for pod in waiting]


def test_a_pod_that_no_node_can_help_takes_no_share_of_a_budget(scene):
    scene.group("main", price=0.1)
    scene.more["budgets"] = (NodeBudget("cap", max_hourly_cost=0.1),)
    stuck = pods("stuck", cpu=1000, shape={"unjudgeable": "its claim does not exist"})
    scene.pending = [
        *in_namespace("a", pods("api", 3, cpu=1000)),
        *in_namespace("b", stuck),
        *in_namespace("c", pods("web", 3, cpu=1000)),
    ]
    plan = scene.step()
    planned = sorted(pod.workload for each in plan.planned for pod in each.pods)
    assert planned == ["default/api", "default/web"]
    assert "default/stuck" in [each.workload for each in plan.unplaced]


def test_pods_keep_their_spread_while_namespaces_share_a_budget(scene):
    scene.group("main", cpu=4000, price=0.1)
    scene.more["budgets"] = (NodeBudget("cap", max_hourly_cost=0.2),)
    scene.pending = [
        *in_namespace("a", pods("api", 4, cpu=500, shape=spread_over(HOSTNAME, "api"))),
        *in_namespace("b", pods("web", 5, cpu=2500)),
    ]
    [purchase] = scene.step().purchases
    assert purchase.packing == (Filling(2, {"default/api": 2, "default/web": 1}),)


@pytest.mark.parametrize(
    ("gibibytes", "said"), [(1.5, "1.5 GiB"), (2048, "2048 GiB"), (12288, "12288 GiB")]
)
def test_a_cap_on_memory_is_named_in_plain_digits(scene, gibibytes, said):
    scene.group("main", has={"memory": 2**45})
    scene.more["budgets"] = (NodeBudget("cap", resources={"memory": int(gibibytes * 2**30)}),)
    scene.pending = pods("web")
    [unplaced] = scene.step().unplaced
    assert unplaced.reasons == {"main": f"would pass NodeBudget cap's cap of {said} of memory"}
