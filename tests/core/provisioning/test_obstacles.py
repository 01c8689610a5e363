"""A pod is planned on no node that is known to be of no use to it, however a purchase is made."""

from msgspec.structs import replace

from stepwell.core.model.groups import NodeBudget
from stepwell.core.model.memory import GroupMemory, Memory, Refusal
from tests.core.scene import pods


def in_namespace(namespace, waiting):
    return [replace(pod, shape=replace(pod.shape, namespace=namespace)) for pod in waiting]


def planned(plan):
    return sorted((pod.workload, each.group) for each in plan.planned for pod in each.pods)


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
    assert planned(plan) == [("default/api", "main"), ("default/web", "main")]
    assert "default/stuck" in [each.workload for each in plan.unplaced]


def test_a_pod_is_not_moved_to_spare_room_in_a_group_that_is_unlike_its_template(scene):
    scene.group("sound", 20, cpu=2000)
    scene.group("odd", 10, cpu=8000)
    [web], [large] = pods("web"), pods("large", cpu=4000)
    refusal = Refusal(web.shape.key, web.uid, "gone", scene.now, True, "has an extra taint")
    scene.memory = Memory({"odd": GroupMemory(refusals=(refusal,))})
    scene.pending = [web, large]
    assert planned(scene.step()) == [("default/large", "odd"), ("default/web", "sound")]
