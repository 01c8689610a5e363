"""What the first release stored in the middle of its work opens whole, and the work goes on.

Each sample is the simulated API server's objects as that release left them. Never regenerate one.
"""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from stepwell.admin.snapshot import options_for, with_clouds
from stepwell.core.decide import decide
from stepwell.core.model.disruption import Phase
from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import Launch
from stepwell.manifests.marks import STATE, read_marks, write_marks
from stepwell.manifests.status import read_memory
from tests.manifests.objects import inventory_of


def sample(name):
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text())


def without_new_keys(written, stored):
    """A later release may add fields beside those that were stored."""
    if not (isinstance(written, dict) and isinstance(stored, dict)):
        return written
    return {key: without_new_keys(written[key], stored[key]) for key in written if key in stored}


def next_pass(name):
    stored = sample(name)
    inventory = inventory_of(*stored["items"], offline=False)
    objects = inventory.groups().values()
    snapshot = replace(inventory.snapshot(), options=options_for(objects))
    snapshot, memory = with_clouds(snapshot, Memory(), objects)
    plan, after = decide(snapshot, memory, stored["at"] + 1)
    return plan, memory.groups["on-demand"], after.groups["on-demand"]


@pytest.mark.parametrize("name", ["mid-purchase", "mid-hold", "mid-drain"])
def test_every_stored_value_is_written_back_as_it_was_read(name):
    for item in sample(name)["items"]:
        if item["kind"] == "NodeGroup":
            written = msgspec.json.encode(read_memory(item["status"]))
            stored = item["status"]["memory"]
            assert without_new_keys({"format": 1, **json.loads(written)}, stored) == stored
        elif item["kind"] == "Node":
            annotations = item["metadata"]["annotations"]
            assert write_marks(read_marks(annotations)) == {STATE: annotations[STATE]}


def test_an_open_order_is_sent_again_and_nothing_more_is_bought():
    plan, before, after = next_pass("mid-purchase")
    assert plan.cloud == {"on-demand": Launch(before.request.order, repeat=True)}
    assert (plan.purchases, after.promises) == ([], before.promises)


def test_held_nodes_stay_held_for_the_same_pods():
    plan, before, after = next_pass("mid-hold")
    assert (plan.purchases, plan.node_changes, plan.holding.tolerations) == ([], [], [])
    assert after.promises == before.promises


def test_a_drain_goes_on_to_evict():
    plan, _, _ = next_pass("mid-drain")
    assert all(change.marks.drain.phase is Phase.EVICTING for change in plan.node_changes)
    assert [removal.node for removal in plan.removals] == ["on-demand-1"]
    assert plan.evictions
