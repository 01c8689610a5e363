"""The CRDs, the writes and the model of admission, against a real API server."""

import pytest

from stepwell.core.model.nodes import DRAIN_TAINT, HOLD_TAINT, Marks
from stepwell.core.model.plan import DeletionCost, Event, NodeChange, Publish, Tolerate
from stepwell.core.model.resources import GPU_SLOTS
from stepwell.manifests import patches
from stepwell.manifests.groups import FINALIZER, read_budget, read_group
from stepwell.manifests.nodes import read_node
from stepwell.manifests.status import budget_status, group_status, read_memory
from stepwell_lab.api import ApiError
from stepwell_lab.process import poll
from stepwell_lab.sweep import sweep
from stepwell_providers.values import Taint
from tests.manifests.objects import (
    NOON_EPOCH,
    container,
    inventory_of,
    node,
    pod,
    read_pod,
    required,
    shape_of,
)
from tests.manifests.specs import BAD, FULL, GOOD, node_budget
from tests.manifests.test_marks import MARKS
from tests.manifests.test_shapes import ADMISSION, sidecar
from tests.manifests.test_status import BUDGET_REPORT, MEMORY, REPORT


@pytest.fixture(scope="module")
def api(control_plane, release):
    """With the chart's CRDs. The tests share it, and use different names."""
    release.install()
    yield control_plane.api
    sweep(control_plane.api)


def dry_run(api, obj):
    path = api.path(obj["kind"], namespace=obj["metadata"].get("namespace", "default"))
    return api.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", obj)


def status_code(call):
    with pytest.raises(ApiError) as refusal:
        call()
    return refusal.value.status


def test_good_specs_are_accepted_and_mean_the_same_with_their_defaults(api):
    for obj in GOOD:
        stored = dry_run(api, obj) | {"metadata": obj["metadata"]}
        read = read_group if obj["kind"] == "NodeGroup" else read_budget
        assert read(stored) == read(obj)


def test_bad_specs_are_refused_by_field(api):
    for obj, field, _ in BAD:
        with pytest.raises(ApiError) as refusal:
            dry_run(api, obj)
        assert refusal.value.status in (400, 422)
        assert field in str(refusal.value)


def test_a_status_survives_the_round_trip_and_shows_as_the_ladder(api):
    def write(kind, obj, status):
        patch = patches.status_patch(obj.version, status)
        return api.patch(kind, obj.name, patch, subresource="status", style="json")

    first = read_group(api.create(FULL))
    second = read_group(write("NodeGroup", first, group_status(first, REPORT, MEMORY, NOON_EPOCH)))
    assert read_memory(second.status) == MEMORY
    assert group_status(second, REPORT, MEMORY, NOON_EPOCH + 60) == second.status
    assert status_code(lambda: write("NodeGroup", first, {})) == 409

    table = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
    cells = api.request("GET", api.path("NodeGroup", "spot"), headers=table)["rows"][0]["cells"]
    assert cells[:10] == [
        "spot",
        20,
        "Spot",
        3,
        0,
        2,
        0,
        5,
        second.status["hourlyCost"],
        "BackedOff",
    ]

    for present in (True, False):
        patch = patches.finalizer_patch(read_group(api.get("NodeGroup", "spot")), present)
        assert (
            read_group(api.patch("NodeGroup", "spot", patch)).finalizers == (FINALIZER,) * present
        )

    budget = read_budget(api.create(node_budget(maxHourlyCost=1, resources={"cpu": 2})))
    status = budget_status(budget, BUDGET_REPORT, NOON_EPOCH)
    assert write("NodeBudget", budget, status)["status"] == status


def test_a_node_change_keeps_what_is_not_stepwells(api):
    theirs = {"key": "team", "value": "a", "effect": "NoSchedule"}
    hold = {"key": HOLD_TAINT, "value": "n1", "effect": "NoSchedule"}
    api.create(node(metadata={"labels": {"old": "x", "kept": "y"}}, taints=[theirs, hold]))

    def current():
        return inventory_of(api.get("Node", "n1"), offline=False).node("n1")

    def change(*wanted):
        """Kubernetes' own controllers write to a new node too."""
        for _ in range(20):
            patch = patches.node_patch(NodeChange(current(), *wanted))
            try:
                return patch, read_node(api.patch("Node", "n1", patch))
            except ApiError as error:
                assert error.status == 409
        raise AssertionError("the node never held still")

    patch, after = change(MARKS, {"old": None, "new": "z"}, (Taint(DRAIN_TAINT),), True)
    assert (after.marks, after.labels, after.cordoned) == (MARKS, {"kept": "y", "new": "z"}, True)
    assert {Taint("team", "a"), Taint(DRAIN_TAINT)} <= set(after.taints)
    assert HOLD_TAINT not in {taint.key for taint in after.taints}
    assert status_code(lambda: api.patch("Node", "n1", patch)) == 409
    _, after = change(Marks(), {}, (), False)
    assert (after.marks, after.cordoned) == (Marks(), False)
    assert [t.key for t in after.taints if not t.key.startswith("node.kubernetes.io/")] == ["team"]

    for slots in (10, None):
        patch = patches.publish_patch(Publish(current(), {GPU_SLOTS: slots}))
        after = read_node(api.patch("Node", "n1", patch, subresource="status"))
        assert (after.allocatable.get(GPU_SLOTS), after.allocatable["cpu"]) == (slots, 2000)


def test_writes_to_a_pod_reach_that_pod_and_no_namesake(api):
    body = pod(nodeSelector={"nowhere": "true"})
    before = read_pod(api.create(body), offline=False)
    tolerate = patches.toleration_patch(Tolerate(before, "n7"))
    cost = patches.deletion_cost_patch(DeletionCost(before, -20))
    api.patch("Pod", "web", tolerate, style="json")
    after = read_pod(api.patch("Pod", "web", cost), offline=False)
    assert (after.holds, after.shape) == (("n7",), before.shape)
    assert (after.deletion_cost, after.our_deletion_cost) == ("-20", "-20")

    event = patches.event_body(Event(after, "FellBack", "é" * 900, warning=True), NOON_EPOCH, "me")
    assert api.create(event)["involvedObject"]["uid"] == after.uid
    assert status_code(lambda: api.create(event)) == 409

    api.delete("Pod", "web")
    api.create(body)
    assert status_code(lambda: api.patch("Pod", "web", tolerate, style="json")) == 422
    assert status_code(lambda: api.patch("Pod", "web", cost)) in (409, 422)


KEYED = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
UNADMITTED = [
    {"containers": [container(), container("b", limits={"cpu": 2, "example.com/fpga": 1})]},
    {"initContainers": [sidecar("s"), container("i", limits={"cpu": 3})]},
    {"resources": {"limits": {"cpu": 4, "memory": "2Gi"}}},
    {"resources": {"requests": {"cpu": 3}}},
    {"runtimeClassName": "kata", "priorityClassName": "system-cluster-critical"},
    {"hostNetwork": True, "containers": [container() | {"ports": [{"containerPort": 80}]}]},
    {"tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]},
    {"tolerations": [{"operator": "Exists"}]},
    {"affinity": {"podAntiAffinity": required([KEYED])}},
    {"topologySpreadConstraints": [KEYED | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
]


def test_a_pod_from_a_file_has_the_shape_that_admission_gives_it(api):
    for policy in ADMISSION:
        api.create(policy | {"handler": "kata"} if policy["kind"] == "RuntimeClass" else policy)

    def admitted(body):
        return shape_of(dry_run(api, body), offline=False)

    try:
        assert poll(lambda: admitted(pod("p")) == shape_of(*ADMISSION, pod("p")), 10)
        for spec in UNADMITTED:
            body = pod("p", {"labels": {"app": "web"}}, **spec)
            assert shape_of(*ADMISSION, body) == admitted(body), spec
    finally:
        for policy in ADMISSION:
            api.delete(policy["kind"], policy["metadata"]["name"])
