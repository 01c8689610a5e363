"""A pod is planned on no node that is known to be of no use to it."""

from stepwell.core.model.memory import GroupMemory, Memory, Refusal
from tests.core.scene import pods


def planned(plan):
    return sorted((pod.workload, each.group) for each in plan.planned for pod in each.pods)


def test_a_pod_is_not_moved_to_spare_room_in_a_group_that_is_unlike_its_template(scene):
    scene.group("sound", 20, cpu=2000)
    scene.group("odd", 10, cpu=8000)
    [web], [large] = pods("web"), pods("large", cpu=4000)
    refusal = Refusal(web.shape.key, web.uid, "gone", scene.now, True, "has an extra taint")
    scene.memory = Memory({"odd": GroupMemory(refusals=(refusal,))})
    scene.pending = [web, large]
    assert planned(scene.step()) == [("default/large", "odd"), ("default/web", "sound")]
