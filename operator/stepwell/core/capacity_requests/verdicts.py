"""What each request's status should say, once its stand-ins have been planned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from stepwell.core.capacity_requests import booking
from stepwell.core.capacity_requests.progress import (
    Phase,
    deadline,
    flaw_in,
    phase_of,
    why_it_is_ignored,
)
from stepwell.core.capacity_requests.stand_ins import consumers_by_request, pod_set_of
from stepwell.core.model.capacity_requests import CHECK, ENDINGS, ProvisioningRequest
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.plan import Condition, Event, RequestVerdict
from stepwell.core.model.pods import Pod
from stepwell.core.model.selectors import ZONE
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.text import count, some
from stepwell.core.reporting.events import why_nothing_fits
from stepwell.core.reporting.waiting_pods import Explained
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet

# A request and its templates come by different watches.
_TEMPLATE_GRACE = 60
_ACCEPTED = Condition("Accepted", True, "Accepted", "Stepwell answers this request")


class Verdicts:
    """Ask before the drains are advanced: they plan pods in the same ledger."""

    def __init__(
        self, snapshot: Snapshot, fleet: Fleet, ledger: Ledger, explained: Explained
    ) -> None:
        self._snapshot = snapshot
        self._fleet = fleet
        self._ledger = ledger
        self._explained = explained

    def of_all(self) -> list[RequestVerdict]:
        return [self._of(request) for request in self._snapshot.requests]

    def _of(self, request: ProvisioningRequest) -> RequestVerdict:
        phase = phase_of(request, self._snapshot)
        if phase is Phase.IGNORED:
            return RequestVerdict(request, "Ignored", why_it_is_ignored(request, self._snapshot))
        if phase is Phase.ENDED:
            ending = next(each for each in ENDINGS if each in request.true_since)
            return RequestVerdict(request, ending, "it has ended")
        ends_at = deadline(request, self._fleet.now)
        self._fleet.timers.requeue_at(ends_at)
        judge = self._of_booked if phase is Phase.BOOKED else self._of_open
        return judge(request, is_over=self._fleet.now >= ends_at)

    def _of_open(self, request: ProvisioningRequest, *, is_over: bool) -> RequestVerdict:
        now = self._fleet.now
        if is_over:
            return _ended(request, "Failed", "Expired", "no room was found for it in time")
        if flaw := flaw_in(request):
            fails_at = (request.created or now) + _TEMPLATE_GRACE
            self._fleet.timers.requeue_at(fails_at)
            if now >= fails_at:
                return _ended(request, "Failed", "FailedToCreatePods", flaw)
            return _waiting(request, "CapacityIsNotFound", flaw)
        if self._fleet.loading:  # until then, nodes that were bought for others look free
            return _waiting(request, "CapacityIsNotFound", "the groups have yet to be read")
        homes = self._homes[request.full_name]
        if len(homes) < request.pods:
            return self._without_room(request)
        if late := {info for info, _ in homes if not _is_ready(info)}:
            groups = some(sorted({info.group_name for info in late}))
            return _waiting(
                request, "Provisioning", f"waiting for {count(len(late), 'node')} of {groups}"
            )
        return _booked(request, homes)

    def _without_room(self, request: ProvisioningRequest) -> RequestVerdict:
        stuck = (
            s for s in self._explained.stuck if s.pods and s.pods[0].shape.gang == request.gang
        )
        if (first := next(stuck, None)) is None:
            return _waiting(request, "CapacityIsNotFound", "its pods buy nothing now")
        why = why_nothing_fits(first, lambda obstacle: obstacle.without_countdown())
        if request.provisioning_class == CHECK and request.parameters.get("noRetry") == "true":
            return _ended(request, "Failed", "CapacityIsNotFound", why)
        return _waiting(request, "CapacityIsNotFound", why)

    def _of_booked(self, request: ProvisioningRequest, *, is_over: bool) -> RequestVerdict:
        if is_over:
            return _ended(
                request,
                "BookingExpired",
                "CapacityReservationTimeExpired",
                "its room is no longer kept",
            )
        booked = booking.booking_of(request)
        if request.details.get(booking.KEY) == booking.USED:
            return _as_provisioned(request, "its pods have come")
        if not booked:
            return RequestVerdict(request, "Provisioned", "another answered it, so no room is kept")
        if sum(bool(pod.node) for pod in self._consumers[request.full_name]) >= request.pods:
            return _as_provisioned(request, "its pods have come", {booking.KEY: booking.USED})
        if lost := booked.keys() - self._lasting_nodes:
            why = f"{len(lost)} of its {count(len(booked), 'node')} went before its pods had come"
            return _ended(request, "CapacityRevoked", "NodeLost", why)
        if taken := self._ledger.unbooked[request.full_name]:
            whose = f"{taken} of its {count(request.pods, 'pod')}"
            why = f"other pods have taken the room of {whose}, which will buy as any pod does"
            return _as_provisioned(request, why)
        return _as_provisioned(request, f"its room is kept on {count(len(booked), 'node')}")

    @cached_property
    def _homes(self) -> defaultdict[str, list[tuple[NodeInfo, Pod]]]:
        """By request: where each of its stand-ins is planned."""
        homes = defaultdict(list)
        for info in self._ledger.infos:
            for pod in (pod for pod in info.assigned if pod.is_stand_in):
                homes[pod.workload].append((info, pod))
        return homes

    @cached_property
    def _consumers(self) -> defaultdict[str, list[Pod]]:
        return consumers_by_request(self._snapshot)

    @cached_property
    def _lasting_nodes(self) -> set[str]:
        def lasts(node: Node) -> bool:
            is_forced_out = node.marks.drain and node.marks.drain.reason.traits.unstoppable
            return node.ready and not (node.deleting or is_forced_out)

        return {booking.node_id(node) for node in self._snapshot.nodes if lasts(node)}


def events_about(verdicts: Iterable[RequestVerdict]) -> Iterator[Event]:
    """The others are told by their status."""
    for each in verdicts:
        if each.state == "Ignored" and not each.request.true_since:
            message = f"Stepwell buys nothing for this request: {each.message}"
            yield Event(each.request, "RequestIgnored", message, warning=True, topic=message)


def _is_ready(info: NodeInfo) -> bool:
    node = info.node
    is_open = node is not None and not (node.marks.drain or node.marks.has_hold_taint)
    return is_open and info.origin is Origin.EXISTING


def _waiting(request: ProvisioningRequest, reason: str, message: str) -> RequestVerdict:
    not_yet = Condition("Provisioned", False, reason, message)
    return RequestVerdict(request, "Waiting", message, (_ACCEPTED, not_yet))


def _ended(request: ProvisioningRequest, ending: str, reason: str, message: str) -> RequestVerdict:
    return RequestVerdict(request, ending, message, (Condition(ending, True, reason, message),))


def _booked(request: ProvisioningRequest, homes: list[tuple[NodeInfo, Pod]]) -> RequestVerdict:
    places: dict[str, list[int]] = defaultdict(lambda: [0] * len(request.pod_sets))
    for info, pod in homes:
        assert info.node
        places[booking.node_id(info.node)][pod_set_of(pod)] += 1
    shared = {
        "nodeGroup": {info.labels.get(GROUP_LABEL, "") for info, _ in homes},
        "zone": {info.labels.get(ZONE, "") for info, _ in homes},
    }
    details = {
        key: min(values) for key, values in shared.items() if len(values) == 1 and min(values)
    }
    message = f"its room is kept on {count(len(places), 'node')}"
    return _as_provisioned(request, message, details | {booking.KEY: booking.as_text(places)})


def _as_provisioned(
    request: ProvisioningRequest, message: str, details: Mapping[str, str] = {}
) -> RequestVerdict:
    reason = "CapacityIsFound" if request.provisioning_class == CHECK else "CapacityIsProvisioned"
    conditions = _ACCEPTED, Condition("Provisioned", True, reason, message)
    return RequestVerdict(request, "Provisioned", message, conditions, details)
