"""What the checks ask of the world. None of it comes from the code that decides."""

import math

from stepwell.core.model.nodes import Node
from stepwell.core.model.resources import total
from stepwell.core.model.selectors import HOSTNAME, ZONE, untolerated
from stepwell.manifests.kinds import Kind
from stepwell.simulator.clock import EPOCH
from stepwell.simulator.cluster import Host
from stepwell.simulator.scheduler import fits, selects

HOLD, DRAINING = "stepwell.dev/hold", "stepwell.dev/draining"
UNNEEDED = "stepwell.dev/unneeded"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
# Stepwell acts on a view that lags, so a fact binds it only once it has been true this long.
LAG, CLOUD_LAG = 15, 45
# When the scenarios' one schedule is in force, and their one blackout.
WINDOW, BLACKOUT = (EPOCH + 180, EPOCH + 420), (EPOCH + 240, EPOCH + 540)


class Violation(BaseException):
    """Not an Exception, which the operator would survive."""

    def __init__(self, invariant, message):
        super().__init__(f"invariant {invariant}: {message}")
        self.invariant = invariant


def require(holds, invariant, message):
    if not holds:
        raise Violation(invariant, message)


def taint(host, key):
    return next((each for each in host.node.taints if each.key == key), None)


def tenants(host):
    """The pods that need the node."""
    return [pod for pod in host.pods if pod.bound_at and not pod.is_daemon] if host else []


def is_job(pod):
    return pod.workload.template["spec"].get("restartPolicy") in ("Never", "OnFailure")


def will_finish(pod):
    notes = pod.workload.template["metadata"]["annotations"]
    return is_job(pod) or notes.get(SAFE_TO_EVICT) == "on-completion"


def is_zonal(pod):
    return ZONE in pod.workload.template["spec"].get("nodeSelector", {})


def policy(world, group, field):
    return spec_of(world, group)["scaleDown"].get(field, "Keep")


def spec_of(world, group):
    return world.api.get(Kind.NODE_GROUP, group.name)["spec"]


def pause_of(world, group):
    metadata = world.api.get(Kind.NODE_GROUP, group.name)["metadata"]
    return metadata.get("annotations", {}).get("stepwell.dev/paused")


def floors(world, group, field, slack=0):
    """The values of minNodes or headroomNodes that were in force during the last `slack`."""
    spec, now = spec_of(world, group), world.clock.now
    base = spec.get(field) or spec["scaleUp"].get(field, 0)
    base = max(base, group.minimum) if field == "minNodes" else base
    raised = max([base, *(window.get(field, 0) for window in spec.get("schedules", ()))])
    return [raised if WINDOW[0] <= time < WINDOW[1] else base for time in (now - slack, now)]


def new_host(world, group, zone):
    """An empty node of the group, with its DaemonSets."""
    template = world.groups[group.name].template
    zones = dict.fromkeys(group.description.zone_labels, zone)
    labels = {**template.labels, **zones, HOSTNAME: "new"}
    daemons = [
        shape.requests
        for shape, _ in world.workloads.daemons
        if selects(shape.placement, labels)
        and not untolerated(group.taints, shape.placement.tolerations)
    ]
    return Host(
        Node("new", "", "", template.allocatable, labels, group.taints), used=total(daemons)
    )


def zones_for(world, group, pod):
    """Where a new machine of the group would take the pod."""
    hosts = world.workloads.hosts.values()
    new = {zone: new_host(world, group, zone) for zone in group.description.zones}
    return [zone for zone, host in new.items() if fits(pod, host, [*hosts, host])]


def budget_room(world, group, sizes):
    """How many more machines of the group the NodeBudgets allow. Negative if one is exceeded."""
    room = math.inf
    for budget in world.api.objects[Kind.NODE_BUDGET].values():
        spec = budget["spec"]
        exempt = [
            n for e in spec.get("selector", {}).get("matchExpressions", ()) for n in e["values"]
        ]
        counted = [each for each in world.cloud.groups.values() if each.name not in exempt]
        if "maxHourlyCost" in spec:
            cap, weights = (
                spec["maxHourlyCost"],
                {g: spec_of(world, g)["hourlyPrice"] for g in counted},
            )
        else:
            cap, weights = (
                int(spec["resources"]["cpu"]) * 1000,
                {g: g.allocatable["cpu"] for g in counted},
            )
        if group in weights:
            used = sum(weight * sizes(each) for each, weight in weights.items())
            room = min(room, math.floor((cap - used) / weights[group] + 1e-6))
    return room


def must_finish(world, group, pod):
    word = pod.workload.template["metadata"]["annotations"].get(SAFE_TO_EVICT)
    kept = is_job(pod) and policy(world, group, "jobs") == "Keep"
    return word == "on-completion" or (kept and word != "true")


def protection(world, group, pod):
    """Why Stepwell may never choose to evict the pod from a node of the group."""
    template = pod.workload.template
    notes = template["metadata"]["annotations"]
    is_surging = "stepwell.dev/surge" in notes  # it has none for the moment
    is_safe = notes.get(SAFE_TO_EVICT) == "true"
    has_data = "volumes" in template["spec"] and policy(world, group, "localData") == "Keep"
    reasons = {
        "has no controller": not (pod.workload.kind or is_safe or is_surging),
        "opted out": any(k.endswith("/do-not-disrupt") and v == "true" for k, v in notes.items()),
        "has local data": has_data and not is_safe,
        "is in a gang": pod.shape.gang in world.workloads.gangs,
        "is a DaemonSet's": pod.is_daemon,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def pods_requested(world, *, booked_too=False):
    """By the ProvisioningRequests that are open, and maybe by those whose pods have yet to come."""

    def is_open(request):
        status = request.get("status", {})
        holding = {c["type"] for c in status.get("conditions", ()) if c["status"] == "True"}
        is_used = status.get("provisioningClassDetails", {}).get("stepwell.dev/booking") == "used"
        return holding <= {"Accepted", *["Provisioned"] * (booked_too and not is_used)}

    requests = filter(is_open, world.api.objects[Kind.PROVISIONING_REQUEST].values())
    return sum(pod_set["count"] for each in requests for pod_set in each["spec"]["podSets"])
