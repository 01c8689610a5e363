"""`stepwell status`, against a cluster that follows a script."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from stepwell.cli import status
from stepwell.cli.main import app
from stepwell.kube.errors import ApiError
from stepwell.manifests.kinds import Kind

DOWN = None


@pytest.fixture
def watch(monkeypatch):
    """Each look finds one group of the given name, or an outage. Ctrl-C follows the last."""

    def watch(*looks):
        script = iter(looks)

        def list_(kind, field_selector=""):
            if kind is not Kind.NODE_GROUP:
                return []
            name = next(script, "")
            if name is DOWN:
                raise ApiError("no answer")
            if not name:
                raise KeyboardInterrupt
            return [{"metadata": {"name": name}}]

        api = SimpleNamespace(list=list_, names=lambda kind: {})
        monkeypatch.setattr(status, "connect", lambda *_: nullcontext(api))
        monkeypatch.setattr(status, "_REFRESH_SECONDS", 0)
        result = CliRunner().invoke(app, ["status", "--watch"], catch_exceptions=False)
        return result.stdout.count("Leader:"), result.stderr.count("no answer; trying again")

    return watch


def test_the_ladder_is_shown_again_only_when_it_changes(watch):
    assert watch("a", "a", "b", "b") == (2, 0)


def test_an_outage_is_told_once_and_its_end_shows_the_ladder(watch):
    assert watch("a", DOWN, DOWN, "a") == (2, 1)


def test_an_outage_before_the_first_look_is_told(watch):
    assert watch(DOWN, DOWN, "a") == (1, 1)


@pytest.mark.parametrize(
    ("price", "words"),
    [
        ({"source": "catalogue", "region": "us-east-1"}, "its price is that of us-east-1"),
        ({"source": "estimate"}, "its price is an estimate"),
    ],
)
def test_a_price_that_is_not_the_groups_own_is_pointed_out(monkeypatch, price, words):
    group = {"metadata": {"name": "spot"}, "status": {"price": {"hourly": 0.1, **price}}}
    api = SimpleNamespace(
        list=lambda kind, *_: [group] if kind is Kind.NODE_GROUP else [], names=lambda kind: {}
    )
    monkeypatch.setattr(status, "connect", lambda *_: nullcontext(api))
    assert words in CliRunner().invoke(app, ["status"], catch_exceptions=False).stdout


def test_a_note_is_said_once_with_all_the_groups_that_it_is_about(monkeypatch):
    message = "This group is managed by Cluster Autoscaler"
    conditions = [
        {"type": "Ready", "status": "False", "reason": "Conflict", "message": message},
        {"type": "Conflict", "status": "True", "reason": "SecondWriter", "message": message},
    ]
    groups = [{"metadata": {"name": name}, "status": {"conditions": conditions}} for name in "ab"]
    api = SimpleNamespace(
        list=lambda kind, *_: groups if kind is Kind.NODE_GROUP else [], names=lambda kind: {}
    )
    monkeypatch.setattr(status, "connect", lambda *_: nullcontext(api))
    page = CliRunner().invoke(app, ["status"], catch_exceptions=False).stdout
    assert [line[:4] for line in page.splitlines() if message in line] == ["a, b"]
    assert "Total: unknown" in page


def test_a_back_off_hides_no_state_that_needs_someone(monkeypatch):
    conditions = [
        {"type": each, "status": "True", "reason": "Some", "message": ""}
        for each in ("Ready", "BackedOff", "ReplacementBlocked", "Advice")
    ]
    stored = {"state": "BackedOff", "conditions": conditions}
    group = {"metadata": {"name": "spot"}, "status": stored}
    api = SimpleNamespace(
        list=lambda kind, *_: [group] if kind is Kind.NODE_GROUP else [], names=lambda kind: {}
    )
    monkeypatch.setattr(status, "connect", lambda *_: nullcontext(api))
    page = CliRunner().invoke(app, ["status"], catch_exceptions=False).stdout
    row = next(line for line in page.splitlines() if line.startswith("spot"))
    assert row.split()[1] == "BackedOff,ReplacementBlocked"
