"""A cloud group that no NodeGroup names any longer gets its own settings back."""

import pytest

from stepwell.manifests.kinds import Kind
from tests.simulation.faulty import FaultyCloud
from tests.simulation.stage import ON_DEMAND, SPOT, start


@pytest.fixture
def released(monkeypatch):
    names = []

    def describe(self, spec):
        return self.cloud.groups[spec.cloud.auto_scaling_group].description

    monkeypatch.setattr(FaultyCloud, "describe", describe)
    monkeypatch.setattr(
        FaultyCloud, "release", lambda _, spec: names.append(spec.cloud.auto_scaling_group)
    )
    return names


@pytest.mark.parametrize(
    ("edit", "expected"),
    [({"autoScalingGroup": "on-demand"}, ["spot"]), ({"region": "us-east-2"}, [])],
    ids=["to another group", "to the same one"],
)
def test_an_edited_node_group_releases_only_a_cloud_group_that_it_has_left(
    released, edit, expected
):
    run = start(SPOT, ON_DEMAND)
    run.wait(10)
    run.world.api.patch(Kind.NODE_GROUP, "spot", {"spec": {"aws": edit}})
    run.wait(10)
    assert released == expected
