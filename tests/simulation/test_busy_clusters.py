"""Stories of a cluster that is never quiet, where savings must be found all the same."""

from stepwell.core.model.nodes import GROUP_LABEL
from tests.simulation.objects import node_group, workload
from tests.simulation.stage import scale, sizes, start


def test_an_empty_node_goes_while_pods_keep_arriving():
    run = start(node_group("quiet", scaleDown={"after": "10s"}), node_group("busy", maxNodes=50))
    done = workload("done", 1000, nodeSelector={GROUP_LABEL: "quiet"})
    queue = workload("queue", 10, requests={"memory": 2**20}, nodeSelector={GROUP_LABEL: "busy"})
    scale(run, done, 1, then_wait=100)
    assert sizes(run)["quiet"] == 1
    for replicas in range(1, 1300):
        scale(run, queue, replicas, then_wait=0.08)
        if replicas == 20:
            run.scale(done, 0)
    assert sizes(run)["quiet"] == 0
