"""What the chart's service account may do to a pod, as the real API server decides it."""

import pytest

from stepwell_lab import workloads
from stepwell_lab.api import ApiError
from stepwell_lab.process import poll

HOLD = {"key": "stepwell.dev/hold", "operator": "Equal", "value": "n1", "effect": "NoSchedule"}
COSTS = {"controller.kubernetes.io/pod-deletion-cost": "-10", "stepwell.dev/deletion-cost": "-10"}


def put(path, value):
    return [{"op": "add", "path": path, "value": value}]


def drop(path):
    return [{"op": "remove", "path": path}]


def tolerate(**changes):
    return put("/spec/tolerations/-", HOLD | changes)


PATCHES = {
    "hold": tolerate(),
    "two holds": tolerate() + tolerate(value="n2"),
    "set costs": put("/metadata/annotations", {"team": "web", **COSTS}),
    "another key": tolerate(key="dedicated"),
    "every hold": tolerate(operator="Exists", value=""),
    "another effect": tolerate(effect="NoExecute"),
    "every effect": tolerate(effect=""),
    "every taint": put("/spec/tolerations/-", {"operator": "Exists"}),
    "shorter toleration": put("/spec/tolerations/0/tolerationSeconds", 1),
    "image": put("/spec/containers/0/image", "other"),
    "hold and image": tolerate() + put("/spec/containers/0/image", "other"),
    "init image": put("/spec/initContainers/0/image", "other"),
    "deadline": put("/spec/activeDeadlineSeconds", 1),
    "drop gate": drop("/spec/schedulingGates"),
    "gated selector": put("/spec/nodeSelector", {"zone": "a"}),
    "label": put("/metadata/labels/app", "other"),
    "drop labels": drop("/metadata/labels"),
    "annotation": put("/metadata/annotations/note", "x"),
    "change annotation": put("/metadata/annotations/team", "other"),
    "drop annotations": drop("/metadata/annotations"),
    "costs in place of annotations": put("/metadata/annotations", COSTS),
    "finalizer": put("/metadata/finalizers", ["stepwell.dev/x"]),
    "owner": put(
        "/metadata/ownerReferences",
        [{"apiVersion": "v1", "kind": "Node", "name": "n1", "uid": "1"}],
    ),
}


def allows(client, patch, pod="web"):
    path = client.path("Pod", pod, "default") + "?dryRun=All"
    style = "json" if isinstance(patch, list) else "merge"
    try:
        client.request("PATCH", path, patch, {"Content-Type": f"application/{style}-patch+json"})
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    return True


def allowed(client):
    return {name for name, patch in PATCHES.items() if allows(client, patch)}


@pytest.fixture
def client(cluster, release):
    spec = {
        "initContainers": [{"name": "init", "image": "pause"}],
        "schedulingGates": [{"name": "queue"}],
    }
    cluster.api.create(workloads.pod("web", annotations={"team": "web"}, **spec))
    return release.account().client()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {"hold", "two holds"}),
        ({"podDeletionCost": True}, {"hold", "two holds", "set costs"}),
        ({"podDeletionCost": True, "hold": {"enabled": False}}, {"set costs"}),
        ({"hold": {"enabled": False}}, set()),
    ],
    ids=["default", "both", "costs", "neither"],
)
def test_only_the_changes_that_are_switched_on_are_allowed(
    cluster, release, client, values, expected
):
    release.install(values)

    poll(lambda: allowed(client) == expected, 10)  # the server reloads its policies each second

    assert allowed(client) == expected
    assert allowed(cluster.api) == set(PATCHES)


def test_costs_can_be_put_on_a_pod_with_no_annotations_and_taken_off_again(
    cluster, release, client
):
    release.install({"podDeletionCost": True})
    cluster.api.create(workloads.pod("plain"))
    assert poll(lambda: allowed(client) == {"hold", "two holds", "set costs"}, 10)

    marked = client.patch("Pod", "plain", {"metadata": {"annotations": COSTS}})
    cleared = client.patch("Pod", "plain", {"metadata": {"annotations": dict.fromkeys(COSTS)}})

    assert marked["metadata"]["annotations"] == COSTS
    assert "annotations" not in cleared["metadata"]


def metadata(labels, annotations):
    return {"metadata": {"labels": labels, "annotations": annotations}}


HASH, STORED = "pod-template-hash", "stepwell.dev/pod-template-hash"
SURGES = {
    "detach": ("asks", metadata({HASH: None}, {STORED: "abc"})),
    "reattach": ("detached", metadata({HASH: "abc"}, {STORED: None})),
    "detach one that does not ask": ("silent", metadata({HASH: None}, {STORED: "abc"})),
    "lose the value": ("asks", metadata({HASH: None}, {})),
    "store another value": ("asks", metadata({HASH: None}, {STORED: "xyz"})),
    "change the label": ("asks", metadata({HASH: "xyz"}, {})),
    "only annotate": ("asks", metadata({}, {STORED: "abc"})),
    "drop another label too": ("asks", metadata({HASH: None, "app": None}, {STORED: "abc"})),
    "restore another value": ("detached", metadata({HASH: "xyz"}, {STORED: None})),
    "forget the value": ("detached", metadata({}, {STORED: None})),
    "change the value": ("detached", metadata({}, {STORED: "xyz"})),
    "label a stranger": ("web", metadata({HASH: "abc"}, {})),
}


@pytest.mark.parametrize(
    ("enabled", "expected"), [(True, {"detach", "reattach"}), (False, {"reattach"})]
)
def test_a_surge_may_only_move_one_label_to_one_annotation_and_back(
    cluster, release, client, enabled, expected
):
    asks = {"stepwell.dev/surge": "true"}
    cluster.api.create(workloads.pod("asks", labels={HASH: "abc"}, annotations=asks))
    cluster.api.create(workloads.pod("silent", labels={HASH: "abc"}))
    cluster.api.create(workloads.pod("detached", annotations=asks | {STORED: "abc"}))
    release.install({"surge": {"enabled": enabled}})

    def permitted():
        return {name for name, (pod, patch) in SURGES.items() if allows(client, patch, pod)}

    poll(lambda: permitted() == expected, 10)

    assert permitted() == expected
    assert allowed(client) == {"hold", "two holds"}
