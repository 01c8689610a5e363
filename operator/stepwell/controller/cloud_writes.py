"""Carries out changes in the cloud: one at a time for each group, each followed by a read."""

import math
from collections.abc import Mapping
from functools import partial

import structlog

from stepwell.controller.cloud_link import CloudLink, Prepared, pause
from stepwell.controller.cloud_reads import CloudReads
from stepwell.controller.context import Context
from stepwell.controller.events import Events
from stepwell.controller.live_checks import TerminationCheck
from stepwell.core.model.plan import (
    CloudChange,
    Launch,
    Plan,
    Retire,
    Terminate,
    Termination,
    Withdraw,
)
from stepwell.core.model.snapshot import Answer
from stepwell.core.reporting import events
from stepwell.kube.errors import ApiError, NotLeader
from stepwell.manifests.groups import FINALIZER
from stepwell.manifests.kinds import Kind
from stepwell.manifests.patches import finalizer_patch
from stepwell_providers.contract import Provider, TellUser
from stepwell_providers.values import (
    ErrorReason,
    Failure,
    FailureCause,
    Observation,
    Order,
    Receipt,
)

log = structlog.get_logger()

# A cloud's listing may lag a change. The same change is not sent again for this long.
_SETTLE = 1


class CloudWrites:
    def __init__(self, context: Context, clouds: CloudReads, events: Events) -> None:
        self._events = events
        self._context = context
        self._clouds = clouds
        self._termination_check = TerminationCheck(context)

    def start(
        self, plan: Plan, recorded: set[str], refused: Mapping[str, str], now: float
    ) -> float:
        """`recorded` names the groups whose status is stored. Returns when to look again."""
        jobs, next_at = [], math.inf
        with self._clouds.lock:
            for name, link in self._clouds.links.items():
                change = plan.cloud.get(name)
                if change is None:
                    if not link.changing and now >= link.retry_at:
                        link.change_error = None
                elif name not in recorded or link.changing:
                    self._cancel(link, change, refused.get(name), now)
                    next_at = min(next_at, now + _SETTLE)
                elif _is_new_order(change) or now >= link.retry_at:
                    link.changing, link.epoch = True, link.epoch + 1
                    link.change_error = None if _is_new_order(change) else link.change_error
                    jobs.append(partial(self._run, link, change))
                else:
                    next_at = min(next_at, link.retry_at)
        for job in jobs:
            self._context.workers.spawn(job)
        return next_at

    def prepare(self, writable: Mapping[str, str], now: float) -> float:
        """Create groups, and keep the cloud's settings safe. Returns when that is next due."""
        jobs, next_at = [], math.inf
        groups = self._context.inventory.groups()
        with self._clouds.lock:
            for name, link in self._clouds.links.items():
                if now < link.prepare_at:
                    next_at = min(next_at, link.prepare_at)
                    continue
                obj, error = groups.get(name), link.describe_error
                is_to_create = error is not None and error.reason == ErrorReason.NOT_CREATED
                is_read = link.observation is not None or is_to_create
                is_ours = writable.get(name) == link.view().cloud_id
                if not (obj and is_read and is_ours) or link.changing or obj.deleting:
                    continue
                # Nothing is created that a deletion could leave behind.
                if FINALIZER in obj.finalizers or not obj.wants_finalizer:
                    link.changing = True
                    jobs.append(partial(self._prepare, link))
        for job in jobs:
            self._context.workers.spawn(job)
        return next_at

    def _cancel(
        self, link: CloudLink, change: CloudChange, refusal: str | None, now: float
    ) -> None:
        """Call off a new order that cannot be sent now.

        If its group's status was refused, the order fails, so that its pods try the next group.
        """
        if isinstance(change, Launch) and not change.repeat:
            failure = Failure(
                FailureCause.FORBIDDEN, f"its status cannot be written: {refusal}", now
            )
            link.answer = Answer(change.order.token, Receipt(0, (failure,)) if refusal else None)

    def _prepare(self, link: CloudLink) -> None:
        context, spec, failure = self._context, link.spec, None
        description = link.description
        try:
            context.providers.get(spec).prepare(spec)
        except Exception as error:  # one bad group must not stop the others
            failure = error
        with self._clouds.lock:
            now = context.clock()
            link.changing = False
            link.prepare_error = link.failed(failure, link.prepare_error, now) if failure else None
            wait = (
                4 * pause(link.prepare_error, now) if link.prepare_error else context.pace.prepare
            )
            link.prepare_at = now + wait if link.spec is spec else now
            if not failure:
                link.prepared = Prepared(spec, description.id if description else "")
                if spec.cloud.create:
                    link.describe_at = link.observed_at = -math.inf
        context.look_again()  # a pass may have found the group busy

    def _run(self, link: CloudLink, change: CloudChange) -> None:
        failure, answer = None, None
        group = link.description.id if link.description else ""
        try:
            answer = self._carry_out(link, group, change)
        except (ApiError, NotLeader) as error:
            log.warning("change put off", group=link.spec.name, error=str(error))
        except Exception as error:  # its outcome is unknown, so it is observed like a timeout
            failure = error
        if answer and (answer.receipt is None or not answer.receipt.accepted):
            # Nothing came of it, so the next group need not wait for a read of this one.
            with self._clouds.lock:
                link.answer = answer
            self._context.changed()
        seen = self._clouds.ask(link.spec, [group])[group] if group else None
        with self._clouds.lock:
            self._finish(link, group, seen, answer, failure)
        self._context.changed()

    def _finish(
        self,
        link: CloudLink,
        group: str,
        seen: Observation | Exception | None,
        answer: Answer | None,
        failure: Exception | None,
    ) -> None:
        now = self._context.clock()
        if seen and link.description and link.description.id == group:
            self._clouds.record(link, seen)
        link.answer = answer or link.answer
        link.change_error = link.failed(failure, link.change_error, now) if failure else None
        if link.change_error:
            link.retry_at = now + pause(link.change_error, now)
        else:
            link.retry_at = now if answer else now + _SETTLE
        link.changing, link.epoch = False, link.epoch + 1
        if answer and answer.receipt and not link.has_launched:
            # A provider learns from its first launch what the group allows.
            link.has_launched, link.describe_at = True, now

    def _carry_out(self, link: CloudLink, group: str, change: CloudChange) -> Answer | None:
        name, provider = link.spec.name, self._context.providers.get(link.spec)
        match change:
            case Launch():
                return self._launch(link, provider, group, change)
            case Withdraw():
                keep = [machine.provider_id for machine in change.keep]
                provider.withdraw(group, keep, only_failed=change.only_failed)
                log.info("withdrew unfilled capacity", group=name)
            case Terminate():
                if cleared := self._termination_check.cleared(
                    change.terminations, link.detaching_since
                ):
                    self._terminate(link, provider, group, cleared)
            case Retire():
                self._retire(link, provider)
        return None

    def _terminate(
        self, link: CloudLink, provider: Provider, group: str, terminations: list[Termination]
    ) -> None:
        try:
            provider.terminate(group, [each.machine.provider_id for each in terminations])
        except TellUser as error:
            link.cannot_terminate = str(error)
            raise
        link.cannot_terminate = ""
        name = link.spec.name
        for each in terminations:
            self._context.metrics.removed(name, each.reason)
            log.info("terminated", group=name, machine=each.machine.provider_id, reason=each.reason)
        obj = self._context.inventory.groups().get(name)
        if obj and obj.group:
            self._events.send([events.terminated(each, obj.group) for each in terminations])

    def _launch(self, link: CloudLink, provider: Provider, group: str, launch: Launch) -> Answer:
        order, name = launch.order, link.spec.name
        if not launch.repeat:
            # The order was worked out from a read that may be seconds old.
            seen = self._clouds.ask(link.spec, [group])[group]
            if not (isinstance(seen, Observation) and _allows(seen, link.observation, order)):
                with self._clouds.lock:
                    self._clouds.record(link, seen)
                return Answer(order.token, None)
            self._context.metrics.requested(name, order.count, fallback=launch.fallback)
        log.info("requesting", group=name, nodes=order.count, size=order.target, token=order.token)
        receipt = provider.launch(group, order)
        return Answer(order.token, receipt)

    def _retire(self, link: CloudLink, provider: Provider) -> None:
        provider.release(link.spec, delete=True)
        link.prepared = None
        log.info("deleted the cloud group", group=link.spec.name)
        context = self._context
        obj = context.inventory.groups().get(link.spec.name)
        if obj and obj.uid == link.spec.uid:
            context.kube.patch(Kind.NODE_GROUP, obj.name, finalizer_patch(obj, present=False))


def _is_new_order(change: CloudChange) -> bool:
    return isinstance(change, Launch) and not change.repeat


def _allows(seen: Observation, before: Observation | None, order: Order) -> bool:
    """Whether the group is as the order assumed: no larger or smaller, and no machine lost."""
    none_lost = before is not None and seen.live >= before.live
    return seen.size == order.base and order.target <= seen.maximum and none_lost
