"""`stepwell why`."""

import time
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from stepwell.cli.cluster import Context, Kubeconfig, connect
from stepwell.cli.output import (
    Format,
    Output,
    fail,
    print_json,
    print_requests,
    print_table,
    remark,
    say,
)

if TYPE_CHECKING:
    from stepwell.admin.snapshot import Reading
    from stepwell.core.model.pods import Pod
    from stepwell.core.why.nodes import NodeVerdict
    from stepwell.core.why.pods import BuyingPass, PodVerdict
    from stepwell.kube.client import Client

# For each kind: its short name in kubectl, and the kind of its pods' controller.
_WORKLOADS = {
    "deployment": ("deploy", "ReplicaSet"),
    "replicaset": ("rs", "ReplicaSet"),
    "rollout": ("ro", "ReplicaSet"),
    "statefulset": ("sts", "StatefulSet"),
    "daemonset": ("ds", "DaemonSet"),
    "job": ("job", "Job"),
}
_SHORT_NAMES = {"pod": "po", "node": "no", "provisioningrequest": "provreq"}
_SHORT_NAMES |= {kind: short for kind, (short, _) in _WORKLOADS.items()}
_KINDS = {
    spelling: kind for kind, short in _SHORT_NAMES.items() for spelling in (kind, f"{kind}s", short)
}


class _Subject(NamedTuple):
    prefix: str  # a kind or a namespace; empty for a bare name
    name: str

    @property
    def kind(self) -> str:
        """kubectl also takes Deployment, and deployments.apps."""
        return _KINDS.get(self.prefix.lower().partition(".")[0], "")


def why(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[POD | NS/POD | KIND/NAME]",
            help="KIND is pod, node, deploy, sts, ds, rs, job, rollout or provreq. "
            "With none, every workload that waits is listed.",
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NS", help="Default: the context's, or all for a list."
        ),
    ] = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a pod or a workload waits, or why a node is kept."""
    subject = _parse(words) if words else None
    with connect(kubeconfig, context) as api:
        from stepwell.admin.snapshot import read_cluster
        from stepwell.kube.client import require_crds

        require_crds(api)
        cluster = read_cluster(api)
        if subject is None:
            _list(cluster, namespace, output)
        elif subject.kind == "provisioningrequest":
            _about_a_request(cluster, namespace or api.credentials.namespace, subject.name, output)
        else:
            _answer(api, cluster, subject, namespace, output)


def _parse(words: list[str]) -> _Subject:
    parts = "/".join(word.strip() for word in words).split("/")
    if len(parts) > 2 or not all(parts):
        fail(f"expected POD, NS/POD or KIND/NAME, not {' '.join(words)!r}")
    return _Subject(parts[0] if len(parts) == 2 else "", parts[-1])


def _answer(
    api: "Client", cluster: "Reading", subject: _Subject, given: str | None, output: Format
) -> None:
    """A namespace may be named like a kind, so whichever reading finds something wins."""
    from stepwell.core.why.nodes import why_node
    from stepwell.core.why.pods import why_pod

    snapshot, memory = cluster
    (prefix, name), kind = subject, subject.kind
    if given and prefix not in ("", given) and not kind:
        fail(f"{prefix!r} is not a kind that why knows, and the namespace is given as {given}")
    names_a_namespace, is_bare_name = bool(prefix and not kind), not (prefix or given)
    namespace = prefix if names_a_namespace else (given or api.credentials.namespace)
    every_pod = [*snapshot.pending, *(pod for node in snapshot.nodes for pod in node.pods)]
    pods = {pod.full_name: pod for pod in every_pod}
    node = next((node for node in snapshot.nodes if node.name == name), None)
    pod = pods.get(f"{namespace}/{name}") if kind in ("", "pod") else None
    if node and (kind == "node" or is_bare_name):
        _show(why_node(snapshot, memory, node, time.time()), output)
    elif replicas := [pod for pod in every_pod if _is_of(pod, kind, namespace, name)]:
        _about_a_workload(cluster, replicas, output)
    elif pod := pod or pods.get(f"{prefix}/{name}"):
        _show(why_pod(snapshot, memory, pod, time.time()), output)
    elif kind == "node":
        fail(f"there is no node {name!r}")
    elif kind in _WORKLOADS:
        fail(f"no unfinished pod belongs to a {kind} {name} in the namespace {namespace}")
    else:
        _show(_unseen_pod(api, namespace, name, may_be_node=is_bare_name), output)


def _is_of(pod: "Pod", kind: str, namespace: str, name: str) -> bool:
    if kind not in _WORKLOADS:
        return False
    _, controller_kind = _WORKLOADS[kind]
    if pod.shape.namespace != namespace or pod.owner_kind != controller_kind:
        return False
    is_of_the_revision = kind == "replicaset" and pod.name.rpartition("-")[0] == name
    return is_of_the_revision or pod.workload == f"{namespace}/{name}"


def _unseen_pod(api: "Client", namespace: str, name: str, *, may_be_node: bool) -> "PodVerdict":
    from stepwell.core.why.pods import PodVerdict
    from stepwell.kube.errors import NotFound
    from stepwell.manifests.kinds import Kind

    try:
        phase = api.get(Kind.POD, name, namespace)["status"]["phase"]
    except NotFound:
        if may_be_node:
            fail(f"there is no node {name!r}, nor such a pod in {namespace}")
        fail(f"there is no pod {namespace}/{name}")
    cause = (
        "it has finished" if phase in ("Succeeded", "Failed") else "it is new, or its node is gone"
    )
    return PodVerdict(f"{namespace}/{name}", "NotDemand", f"gets no new node: {cause}")


def _buying_pass(cluster: "Reading") -> "BuyingPass":
    from stepwell.core.why.pods import BuyingPass

    return BuyingPass(cluster.snapshot, cluster.memory, time.time())


def _list(cluster: "Reading", namespace: str | None, output: Format) -> None:
    """Everything that waits in the namespace or, with none, anywhere."""
    from msgspec import to_builtins

    from stepwell.offline.report import request_to_json

    buying = _buying_pass(cluster)
    pods = [pod for pod in cluster.snapshot.pending if namespace in (None, pod.shape.namespace)]
    waiting = buying.waiting(pods)
    requests = [
        request_to_json(each)
        for each in buying.requests()
        if namespace in (None, each.request.namespace) and each.state in ("Waiting", "Ignored")
    ]
    if output is Format.JSON:
        print_json({"waiting": to_builtins(waiting), "requests": requests})
        return
    if waiting:
        rows = [(each.workload, each.pods, each.oldest.message) for each in waiting]
        print_table(["WORKLOAD", "PODS", "THE OLDEST"], rows, right=["PODS"])
        remark(f"For each group's answer: stepwell why {waiting[0].oldest.pod}")
    else:
        say("No pod waits for a node.")
    if requests:
        say()
        print_requests(requests)


def _about_a_request(cluster: "Reading", namespace: str, name: str, output: Format) -> None:
    from stepwell.offline.report import request_to_json

    verdicts = {each.request.full_name: each for each in _buying_pass(cluster).requests()}
    verdict = verdicts.get(f"{namespace}/{name}")
    if verdict is None:
        fail(f"there is no ProvisioningRequest {namespace}/{name}")
    if output is Format.JSON:
        print_json(request_to_json(verdict))
    else:
        say(f"{verdict.request.full_name}: {verdict.state}: {verdict.message}.")


def _about_a_workload(cluster: "Reading", replicas: list["Pod"], output: Format) -> None:
    from msgspec import to_builtins

    from stepwell.core.model.text import count

    workload, bound = replicas[0].workload, sum(bool(pod.node) for pod in replicas)
    waiting = _buying_pass(cluster).waiting(pod for pod in replicas if not pod.node)
    if output is Format.JSON:
        print_json({"workload": workload, "bound": bound, "waiting": to_builtins(waiting)})
        return
    say(f"{workload} has {count(bound, 'pod')} on a node, and {len(replicas) - bound} waiting.")
    for each in waiting:
        say()
        if each.pods > 1:
            say(f"The oldest of {each.pods} that are alike:")
        _show(each.oldest, output)


def _show(verdict: "PodVerdict | NodeVerdict", output: Format) -> None:
    from msgspec import to_builtins

    from stepwell.core.why.nodes import NodeVerdict

    if output is Format.JSON:
        print_json(to_builtins(verdict))
    elif isinstance(verdict, NodeVerdict):
        say(f"{verdict.node} {verdict.message}.")
    else:
        say(f"{verdict.pod} {verdict.message}.")
        if verdict.scheduler_message:
            say(f"The scheduler says: {verdict.scheduler_message}")
        if verdict.groups:
            say()
            rows = [(rung.group, rung.priority, rung.reason) for rung in verdict.groups]
            print_table(["GROUP", "PRIORITY", "WHY"], rows, right=["PRIORITY"])
