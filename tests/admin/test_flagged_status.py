"""What `stepwell status` says of a flagged pool, from the status that the operator writes."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from stepwell.cli import status
from stepwell.cli.main import app
from stepwell.core.model.memory import GroupMemory, Interruptions
from stepwell.core.model.plan import GroupReport
from stepwell.manifests.groups import read_group
from stepwell.manifests.kinds import Kind
from stepwell.manifests.status import group_status
from tests.manifests.objects import NOON, NOON_EPOCH
from tests.manifests.specs import node_group


@pytest.fixture
def show(monkeypatch):
    def show(weight, minutes_later, *flags):
        memory = GroupMemory(interruptions=(Interruptions("a", weight, NOON_EPOCH),))
        report, group = GroupReport(0, 0, 0, 0, 0, 9, None, None, ()), node_group()
        group["status"] = group_status(read_group(group), report, memory, NOON_EPOCH)
        api = SimpleNamespace(
            list=lambda kind, *_: [group] if kind is Kind.NODE_GROUP else [], names=lambda kind: {}
        )
        monkeypatch.setattr(status, "connect", lambda *_: nullcontext(api))
        clock = SimpleNamespace(time=lambda: NOON_EPOCH + 60 * minutes_later)
        monkeypatch.setattr(status, "time", clock)
        result = CliRunner().invoke(app, ["status", *flags], catch_exceptions=False)
        return " ".join(result.stdout.split())

    return show


def test_the_table_says_where_why_and_for_how_long(show):
    assert (
        "avoided in a for 20 m, after repeated interruptions or rebalance warnings; "
        "no pods move back to it for 50 m"
    ) in show(1, 10)
    assert "flagged in a for 15 m, after an interruption" in show(1, 45)


def test_the_table_says_nothing_of_a_flag_that_has_faded(show):
    assert "NOTE" not in show(1, 61)


def test_the_json_has_the_times_of_flagged_pools_only(show):
    def flagged(weight):
        return json.loads(show(weight, 0, "-o", "json"))["groups"][0]["flagged"]

    times = {"avoidedUntil": "2026-01-01T12:30:00Z", "until": "2026-01-01T13:00:00Z"}
    assert flagged(1) == [{"zone": "a", "flaggedAt": NOON, **times}]
    assert flagged(0.01) == []
