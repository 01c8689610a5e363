import kubernetes.client
import pytest

from stepwell.core.model.pods import HostPort, PodTerm, Spread
from stepwell.core.model.selectors import NOTHING, Requirement, Toleration
from stepwell.manifests.errors import BadObject
from stepwell.manifests.kinds import Kind
from stepwell.manifests.typos import check_pod
from tests.manifests.objects import (
    NOON,
    NOON_EPOCH,
    container,
    inventory_of,
    node_affinity,
    obj,
    owned_by,
    pod,
    read_pod,
    required,
    requirement,
    shape_of,
    template,
)

WEB = Requirement("app", "In", ("web",))


def sidecar(name, **requests):
    return container(name, **requests) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [container(cpu="1"), container("b", cpu="250m")]}, 1250),
        ({"containers": [container(limits={"cpu": 2})]}, 2000),
        ({"containers": [container(cpu=0, limits={"cpu": 2})]}, None),
        ({"initContainers": [container("i", cpu=3), container("j", cpu=2)]}, 3000),
        ({"initContainers": [sidecar("s", cpu=1), container("i", cpu=3)]}, 4000),
        ({"initContainers": [container("i", cpu=3), sidecar("s", cpu=1)]}, 3000),
        ({"initContainers": [sidecar("s", cpu=1)], "overhead": {"cpu": "100m"}}, 2100),
        ({"resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": "100m"}}, 4100),
        ({"resources": {"limits": {"cpu": 4}}}, 1000),
        ({"resources": {"limits": {"cpu": 4}}, "containers": [container()]}, 4000),
    ],
)
def test_requests_are_summed_as_the_scheduler_sums_them(spec, cpu):
    assert shape_of(pod(**spec)).requests.get("cpu") == cpu


def test_every_resource_counts_and_is_rounded_once():
    limits = {"nvidia.com/gpu": 1, "hugepages-2Mi": "4Mi"}
    containers = [container(name, limits, memory="500m") for name in "ab"]
    expected = {"memory": 1, "nvidia.com/gpu": 2, "hugepages-2Mi": 2**23, "pods": 1}
    assert shape_of(pod(containers=containers)).requests == expected


@pytest.mark.parametrize(
    ("held", "reason", "cpu"),
    [(3, "Deferred", 3000), (1, "Deferred", 2000), (1, "Infeasible", 1000)],
)
def test_a_pod_in_mid_resize_counts_as_the_most_it_may_hold(held, reason, cpu):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": held}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    resized = pod(nodeName="n1", containers=[container(cpu=2)], status=status)
    assert shape_of(resized, offline=False).requests["cpu"] == cpu


@pytest.mark.parametrize(
    ("held", "allocated", "reason", "cpu"),
    [
        (4, 2, "Deferred", 4000),
        (2, 3, "Deferred", 3000),
        (1, 1, "Deferred", 2000),
        (1, 1, "Infeasible", 1000),
    ],
)
def test_a_pod_level_resize_counts_as_the_most_the_pod_may_hold(held, allocated, reason, cpu):
    status = {
        "resources": {"requests": {"cpu": held}},
        "allocatedResources": {"cpu": allocated},
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    resized = pod(nodeName="n1", resources={"requests": {"cpu": 2}}, status=status)
    assert shape_of(resized, offline=False).requests["cpu"] == cpu


def test_the_pod_level_status_is_ignored_where_only_containers_ask():
    running = pod(nodeName="n1", status={"resources": {"requests": {"cpu": 4}}})
    assert shape_of(running, offline=False).requests["cpu"] == 1000


ADMISSION = [
    obj(Kind.LIMIT_RANGE, "d", spec={"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}),
    obj(Kind.PRIORITY_CLASS, "usual", value=7, globalDefault=True),
    obj(
        Kind.RUNTIME_CLASS,
        "kata",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling={"nodeSelector": {"app": "web"}, "tolerations": [{"key": "kata"}]},
    ),
]


@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_pod_from_a_file_is_admitted_whatever_the_order(position):
    shape = shape_of(*ADMISSION[:position], pod(runtimeClassName="kata"), *ADMISSION[position:])
    assert shape.requests == {"cpu": 1250, "memory": 2**30, "pods": 1}
    assert (shape.priority, shape.placement.nodes) == (7, (((WEB,),),))
    assert Toleration("kata") in shape.placement.tolerations


def test_a_stored_pod_is_not_admitted_twice():
    shape = shape_of(*ADMISSION, pod(metadata={"creationTimestamp": NOON}, priority=0))
    assert (shape.requests, shape.priority) == ({"cpu": 1000, "pods": 1}, 0)


def test_a_limit_range_keeps_to_its_namespace():
    assert "memory" not in shape_of(*ADMISSION, pod(metadata={"namespace": "def"})).requests


def test_the_system_priority_classes_need_no_object():
    assert shape_of(pod(priorityClassName="system-node-critical")).priority == 2_000_001_000


def test_host_ports_come_from_containers_that_keep_running():
    def listening(base, port):
        return base | {"ports": [{"containerPort": port}]}

    spec = {
        "containers": [listening(container(), 80)],
        "initContainers": [listening(sidecar("s"), 81), listening(container("i"), 82)],
    }
    assert shape_of(pod(**spec)).host_ports == ()
    assert shape_of(pod(hostNetwork=True, **spec)).host_ports == (HostPort(80), HostPort(81))


@pytest.mark.parametrize("terms", [[], [{}], [{"matchExpressions": [requirement("a", "NotIn")]}]])
def test_an_empty_or_unparsable_node_term_matches_nothing(terms):
    assert shape_of(pod(affinity=node_affinity(*terms))).placement.nodes == ((NOTHING,),)


def test_the_os_field_and_preferences_constrain_nothing():
    soft = [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]
    assert shape_of(pod(os={"name": "windows"}, topologySpreadConstraints=soft)) == shape_of(pod())


def test_pod_terms_get_their_label_keys_and_namespace():
    terms = [
        {"topologyKey": "a", "labelSelector": {}, "matchLabelKeys": ["app", "absent"]},
        {
            "topologyKey": "b",
            "labelSelector": {},
            "mismatchLabelKeys": ["app"],
            "namespaces": ["x"],
        },
        {"topologyKey": "c", "namespaceSelector": {}},
    ]
    spread = {"topologyKey": "a", "labelSelector": {}, "matchLabelKeys": ["app"], "maxSkew": 2}
    spread |= {"minDomains": 3, "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}
    shape = shape_of(
        pod(
            metadata={"labels": {"app": "web"}},
            affinity={"podAntiAffinity": required(terms)},
            topologySpreadConstraints=[spread],
        )
    )
    assert shape.anti_affinity == (
        PodTerm("a", (WEB,), ("default",)),
        PodTerm("b", (WEB._replace(operator="NotIn"),), ("x",)),
        PodTerm("c", NOTHING, (), ()),
    )
    assert shape.spread == (Spread("a", (WEB,), 2, 3, False, True),)


def test_a_held_pod_keeps_its_shape():
    held = read_pod(pod(tolerations=[{"key": "stepwell.dev/hold", "value": "n7"}]))
    assert (held.holds, held.shape.key) == (("n7",), shape_of(pod()).key)
    immune = read_pod(pod(tolerations=[{"key": "stepwell.dev/hold", "operator": "Exists"}]))
    assert immune.holds == ()
    assert Toleration("stepwell.dev/hold", "Exists") in immune.shape.placement.tolerations


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "device claim"),
        ({"workloadRef": {"name": "train", "podGroup": "workers"}}, "Kubernetes Workload"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "x"}]}, "x is missing"),
        (
            {"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]},
            "sla with the operator",
        ),
        ({"affinity": node_affinity({"matchExpressions": [requirement("v", "Like")]})}, "Like"),
    ],
)
def test_a_feature_that_is_not_modelled_is_named(spec, words):
    assert words in shape_of(pod(**spec)).unjudgeable


def test_replicas_share_a_shape_until_something_selects_on_their_ordinals():
    label = "apps.kubernetes.io/pod-index"
    inventory = inventory_of(*(pod(f"db-{i}", {"labels": {label: i}}) for i in "01"), offline=False)
    assert len({p.shape.key for p in inventory.pending()}) == 1
    first = obj(Kind.DISRUPTION_BUDGET, "first", spec={"selector": {"matchLabels": {label: "0"}}})
    inventory.put(Kind.DISRUPTION_BUDGET, first)
    assert [p.shape.labels for p in inventory.pending()] == [{label: "0"}, {label: "1"}]


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


def condition(type_, status, **more):
    return {"status": {"conditions": [{"type": type_, "status": status, **more}]}}


CA = "cluster-autoscaler.kubernetes.io/"
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
HASHED = {"labels": {"pod-template-hash": "5d8f"}} | owned_by("ReplicaSet", "api-5d8f")
PIN = node_affinity({"matchFields": [requirement("metadata.name", "In", "n1")]})
BOUND = {"nodeName": "n1"}


@pytest.mark.parametrize(
    ("fields", "attribute", "value"),
    [
        ({"metadata": HASHED}, "workload", "default/api"),
        ({"metadata": owned_by("ReplicaSet", "api-v2")}, "workload", "default/api-v2"),
        ({"metadata": HASHED}, "controlled", True),
        ({}, "controlled", False),
        ({"metadata": owned_by("DaemonSet", "agent")}, "daemon", True),
        (annotated("kubernetes.io/config.mirror", "x"), "daemon", True),
        ({}, "unschedulable", False),
        (condition("PodScheduled", "False", reason="Unschedulable"), "unschedulable", True),
        (condition("PodScheduled", "False", reason="SchedulingGated"), "unschedulable", False),
        ({"schedulingGates": [{"name": "quota"}]}, "gated", True),
        ({"affinity": PIN}, "pinned", True),
        ({"status": {"nominatedNodeName": "n1"}}, "nominated_node", "n1"),
        (
            BOUND | condition("PodScheduled", "True", lastTransitionTime=NOON),
            "bound_at",
            NOON_EPOCH,
        ),
        (BOUND | condition("Ready", "True"), "ready", True),
        (BOUND, "ready", False),
        (BOUND | {"status": {"phase": "Pending"}}, "starting", True),
        (BOUND | {"status": {"phase": "Running"}}, "starting", False),
        ({"metadata": {"deletionTimestamp": NOON}}, "terminating", True),
        (SCRATCH, "local_data", True),
        (SCRATCH | annotated(CA + "safe-to-evict-local-volumes", "a, tmp"), "local_data", False),
        ({"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}, "local_data", False),
        (annotated(CA + "safe-to-evict", "true"), "safe_to_evict", True),
        (annotated(CA + "safe-to-evict", "false"), "do_not_disrupt", True),
        (annotated("stepwell.dev/do-not-disrupt", "True"), "do_not_disrupt", True),
        (annotated("karpenter.sh/do-not-disrupt", "true"), "do_not_disrupt", True),
        (annotated("karpenter.sh/do-not-disrupt", "soon"), "do_not_disrupt_until", 0),
        (annotated(CA + "safe-to-evict", "on-completion"), "evict_on_completion", True),
        (annotated(CA + "daemonset-pod", "true"), "daemon", True),
        ({"restartPolicy": "OnFailure"}, "runs_to_completion", True),
        ({"restartPolicy": "Always"}, "runs_to_completion", False),
        ({"metadata": {"labels": {"app.kubernetes.io/name": "stepwell"}}}, "is_stepwell", True),
    ],
)
def test_a_live_pod_is_read(fields, attribute, value):
    assert getattr(read_pod(pod(**fields), offline=False), attribute) == value


def test_gangs_and_preferences_are_part_of_the_shape():
    plugins = pod(metadata={"labels": {"scheduling.x-k8s.io/pod-group": "job"}})
    volcano = pod(**annotated("scheduling.k8s.io/group-name", "job"))
    assert shape_of(plugins).gang == shape_of(volcano).gang == "default/job"
    assert shape_of(pod(**annotated("stepwell.dev/prefer", " b, a,,b"))).prefer == ("b", "a")


def test_a_daemons_shape_does_not_name_its_node():
    daemon = pod(metadata=owned_by("DaemonSet", "agent"), affinity=PIN, **BOUND)
    assert shape_of(daemon).placement.nodes == ()


@pytest.mark.parametrize(
    ("spec", "essential"),
    [
        ({}, False),
        ({"hostNetwork": True}, True),
        ({"priorityClassName": "system-node-critical"}, True),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/etc/cni/net.d/"}}]}, True),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/var/log"}}]}, False),
    ],
)
def test_a_daemon_set_is_admitted_and_judged_essential_or_not(spec, essential):
    agent = obj(Kind.DAEMON_SET, "agent", spec={"template": template(**spec)})
    inventory = inventory_of(agent, offline=False)
    assert "memory" not in inventory.snapshot().daemon_sets[0].shape.requests
    assert inventory.put(Kind.LIMIT_RANGE, ADMISSION[0])
    (found,) = inventory.snapshot().daemon_sets
    assert (found.workload, found.essential) == ("default/agent", essential)
    assert found.shape.requests["memory"] == 2**30
    assert "node.kubernetes.io/unschedulable" in {t.key for t in found.shape.placement.tolerations}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"containers": [container(memory="256MB")]},
            'spec.containers[0].resources.requests.memory: "256MB" is not a quantity; write 256Mi',
        ),
        ({"containers": [container(cpu=[1])]}, "requests.cpu: expected a quantity"),
        ({"containers": [container(cpu=True)]}, "requests.cpu: expected a quantity"),
        ({"containers": None}, "spec.containers: is required"),
        ({"containers": [{"limits": {}}]}, "limits: unknown field; it belongs under resources"),
        ({"containers": [{"resources": {"request": {}}}]}, "did you mean requests?"),
        ({"nodeselector": {}}, "spec.nodeselector: unknown field; did you mean nodeSelector?"),
        ({"nodeSelector": {"gpu": True}}, "gpu: expected text, not true; put it in quotes"),
        ({"nodeSelector": {7: "a"}}, "spec.nodeSelector: expected text, not 7"),
        ({"tolerations": {"key": "a"}}, "spec.tolerations: expected a list, not a mapping"),
        ({"priority": 2**40}, "spec.priority: 1099511627776 is out of range"),
        ({"topologySpreadConstraints": [{}]}, "[0].topologyKey: is required"),
        ({"metadata": {"creationTimestamp": "noon"}}, "creationTimestamp: expected a time"),
        ({"metadata": {"name": None}}, "metadata.name: is required"),
    ],
)
def test_a_bad_pod_in_a_file_names_the_field(fields, message):
    with pytest.raises(BadObject) as refusal:
        read_pod(pod(**fields))
    assert message in str(refusal.value)


def with_every_field(type_name):
    """From the Kubernetes client's own models."""
    if type_name.lower().startswith("list["):
        return [with_every_field(type_name[5:-1])]
    model = getattr(kubernetes.client, type_name, None) if type_name.startswith("V1") else None
    fields = model.openapi_types.items() if model else ()
    return {model.attribute_map[name]: with_every_field(inner) for name, inner in fields}


def test_no_real_field_is_taken_for_a_slip():
    everything = with_every_field("V1Pod")
    assert "restartPolicy" in everything["spec"]["containers"][0]
    check_pod(everything)
