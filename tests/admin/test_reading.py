"""The commands that read a whole cluster, against one that is a list of objects."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import msgspec
import pytest
from typer.testing import CliRunner

from stepwell.admin.snapshot import objects
from stepwell.cli import why
from stepwell.cli.main import app
from stepwell.core.decide import decide
from stepwell.core.why import pods
from stepwell.kube.errors import NotFound
from stepwell.manifests.kinds import OPTIONAL, Kind
from stepwell_lab import capacity_requests, workloads
from tests.offline.objects import group


def cluster(*stored, unserved=()):
    def as_stored(kind, obj):
        namespace = {"namespace": "default"} if kind.namespaced else {}
        metadata = obj["metadata"] | namespace | {"uid": obj["metadata"]["name"]}
        return msgspec.Raw(msgspec.json.encode(obj | {"metadata": metadata}))

    def pages(kind, field_selector=""):
        if kind in unserved:
            raise NotFound("the server could not find the requested resource")
        yield SimpleNamespace(items=[as_stored(kind, o) for o in stored if o["kind"] == kind.kind])

    credentials = SimpleNamespace(namespace="default")
    return SimpleNamespace(pages=pages, names=lambda kind: {}, credentials=credentials)


def waiting_pod(name, cpu):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return workloads.pod(name, cpu=cpu) | {"status": {"conditions": [condition]}}


@pytest.fixture
def ask_why(monkeypatch):
    """Two pods and a ProvisioningRequest wait."""
    api = cluster(
        group(),
        waiting_pod("small", "1"),
        waiting_pod("huge", "64"),
        capacity_requests.pod_template("worker", cpu="1500m"),
        capacity_requests.request("job", {"worker": 2}),
    )
    monkeypatch.setattr(why, "connect", lambda *_: nullcontext(api))
    return lambda *words: CliRunner().invoke(app, ["why", *words], catch_exceptions=False).stdout


def test_pods_and_requests_are_answered_by_one_pass(ask_why, monkeypatch):
    passes = []
    monkeypatch.setattr(pods, "decide", lambda *given: passes.append(given) or decide(*given))
    found = json.loads(ask_why("-o", "json"))
    states = {each["workload"]: each["oldest"]["state"] for each in found["waiting"]}
    assert states == {"default/small": "Planned", "default/huge": "Unplaced"}
    assert [(r["request"], r["state"]) for r in found["requests"]] == [("default/job", "Waiting")]
    assert len(passes) == 1


def test_a_pod_has_the_same_verdict_alone_as_in_the_list(ask_why):
    for each in json.loads(ask_why("-o", "json"))["waiting"]:
        assert json.loads(ask_why(each["oldest"]["pod"], "-o", "json")) == each["oldest"]


def test_a_request_is_listed_in_its_own_namespace_and_explained_by_name(ask_why):
    assert ask_why().splitlines()[-1].split()[:2] == ["default/job", "Waiting"]
    assert "default/job" not in ask_why("-n", "other")
    assert ask_why("provreq/job").startswith("default/job: Waiting: waiting for 2 nodes")


def test_a_cluster_may_lack_the_optional_kinds_and_stepwells_own():
    api = cluster(waiting_pod("p", "1"), unserved=[*OPTIONAL, Kind.NODE_GROUP, Kind.NODE_BUDGET])
    assert [kind for kind, _ in objects(api)] == [Kind.POD]


@pytest.mark.parametrize("kind", [Kind.POD, Kind.NODE, Kind.DISRUPTION_BUDGET])
def test_a_built_in_kind_that_is_not_found_does_not_pass_for_having_no_objects(kind):
    with pytest.raises(NotFound):
        list(objects(cluster(unserved=[kind])))
