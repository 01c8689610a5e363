import re
from datetime import datetime
from pathlib import Path

import pytest

from tests.offline.objects import buys, waiting, workload

EXAMPLES = Path(__file__).parents[2] / "examples"
LADDERS = sorted([*EXAMPLES.glob("aws/*.yaml"), *EXAMPLES.glob("gcp/*.yaml")])
POLICIES = {
    "parent-and-children": ({"spot": 4, "on-demand": 3}, 0),
    "gpu-time-slicing": ({"gpu": 1}, 0),
    "gpu-slots": ({"gpu": 3}, 0),
    "overcommit": ({"dense": 1}, 0),
    "gang": ({"gpu": 4}, 0),
    "device-claims": ({"gpu": 2}, 0),
    "provisioning-request": ({"gpu": 4}, 0),
    "headroom": ({"spot": 4}, 0),
    "schedule": ({"spot": 4}, 0),
    "budget": ({"vision-gpu": 3}, 2),
    "scale-out-order": ({"reserved": 2, "spot": 3}, 0),
}


def short(path):
    return f"{path.parent.name}/{path.stem}"


def policy(name):
    return (EXAMPLES / "policies" / f"{name}.yaml").read_text()


@pytest.mark.parametrize("path", [*LADDERS, *sorted(EXAMPLES.glob("policies/*"))], ids=short)
def test_an_example_needs_no_advice_and_is_listed(stepwell, path):
    result = stepwell("lint", "--strict", "-f", path)
    assert result.exit_code == 0, result.output
    assert f"({short(path)}.yaml)" in (EXAMPLES / "README.md").read_text()


@pytest.mark.parametrize("path", LADDERS, ids=short)
def test_a_ladder_places_the_workload_on_its_top_rung(plan, path):
    result = plan(path.read_text(), (EXAMPLES / "workload.yaml").read_text())
    top = {"reserved-first": "reserved", "inferentia": "cpu"}.get(path.stem, "spot")
    assert waiting(result) == 0
    assert {name.rpartition("-")[2] for name in buys(result)} == {top}


@pytest.mark.parametrize(
    ("ladder", "resource", "flags", "bought"),
    [
        ("aws/cpu-and-gpu", "nvidia.com/gpu", [], "gpu-spot"),
        ("gcp/cpu-and-gpu", "nvidia.com/gpu", ["--unavailable=gpu-spot"], "gpu"),
        ("aws/inferentia", "aws.amazon.com/neuroncore", [], "inferentia"),
    ],
)
def test_an_accelerator_pod_finds_its_group(plan, ladder, resource, flags, bought):
    container = {"name": "main", "resources": {"limits": {resource: 1}}}
    model = workload(pod={"containers": [container], "tolerations": [{"operator": "Exists"}]})
    assert buys(plan((EXAMPLES / f"{ladder}.yaml").read_text(), model, flags=flags)) == {bought: 1}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("policies/*")), ids=short)
def test_a_policy_does_what_its_comment_says(plan, monkeypatch, path):
    monday_noon = datetime.fromisoformat("2026-03-02T12:00:00+01:00").timestamp()
    monkeypatch.setattr("time.time", lambda: monday_noon)
    result = plan(path.read_text())
    assert (buys(result), waiting(result)) == POLICIES[path.stem]


def test_children_wait_for_spot_rather_than_take_on_demand(plan):
    result = plan(policy("parent-and-children"), flags=["--unavailable=spot"])
    assert (buys(result), waiting(result)) == ({"on-demand": 3}, 4)


def test_the_concepts_page_shows_the_real_output(stepwell, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    page = Path("docs/concepts.md").read_text(encoding="utf-8")
    shown = re.findall(r"```console\n\$ stepwell (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(shown) == 3
    assert [(command, stepwell(*command.split()).stdout) for command, _ in shown] == shown
