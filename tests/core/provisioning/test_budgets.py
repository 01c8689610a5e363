"""What a NodeBudget that binds tells the pods that it holds back."""

import pytest

from stepwell.core.model.groups import NodeBudget
from tests.core.scene import pods


@pytest.mark.parametrize(
    ("gibibytes", "said"), [(1.5, "1.5 GiB"), (2048, "2048 GiB"), (12288, "12288 GiB")]
)
def test_a_cap_on_memory_is_named_in_plain_digits(scene, gibibytes, said):
    scene.group("main", has={"memory": 2**45})
    scene.more["budgets"] = (NodeBudget("cap", resources={"memory": int(gibibytes * 2**30)}),)
    scene.pending = pods("web")
    [unplaced] = scene.step().unplaced
    assert unplaced.reasons == {"main": f"would pass NodeBudget cap's cap of {said} of memory"}
