"""Every Event that Stepwell posts, but a ProvisioningRequest's, which `capacity_requests` words.

An Event about a decision goes into the plan, from `of_pass`. An Event about a write is posted by
the controller, once that write has succeeded. `Event.topic` keeps either from being repeated.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.disruption import DisruptionReason, Drain, Phase
from stepwell.core.model.groups import Group
from stepwell.core.model.plan import Detach, Event, Evict, NodeChange, Termination
from stepwell.core.model.pods import Pod
from stepwell.core.model.text import count, duration
from stepwell.core.reporting.waiting_pods import Explained, Placed, Stuck
from stepwell.core.scheduling.demand import Demand
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState

# How many pods of one class get an Event. A thousand copies would only load the API server.
PODS_TOLD = 20

# About decisions.


def of_pass(fleet: Fleet, demands: Iterable[Demand], explained: Explained) -> list[Event]:
    """Back-offs come first, as a pass posts only so many Events."""
    now, ordered = fleet.now, explained.ordered
    events = [
        event for state in reversed(fleet.groups.values()) for event in _back_offs(state, now)
    ]
    if not fleet.loading:  # a group that has yet to be read may well fit
        for stuck in explained.stuck:
            events += _no_group_fits(stuck)
    for placed in explained.placed:
        if placed.is_new and placed.group in ordered:
            events += _scale_up_requested(placed, ordered[placed.group], now)
    for demand in demands:
        events += _unknown_preferences(demand, fleet.groups)
    return events


def _back_offs(state: GroupState, now: float) -> Iterator[Event]:
    """One for each back-off that began in this pass."""
    for backoff in state.memory.backoffs:
        if backoff.begins_at(now) and backoff.until < math.inf:
            where = f" in {backoff.zone}" if backoff.zone else ""
            pause = duration(round(backoff.until - now))
            message = f"Backing off{where} for {pause}: {backoff.cause}: {backoff.message}"
            yield Event(state.group, "BackedOff", message, warning=True, topic=f"at {now}")


def why_nothing_fits(stuck: Stuck, words: Callable[[Obstacle], str]) -> str:
    cause = words(stuck.obstacle) if stuck.obstacle else _listed(stuck.by_group, words)
    return cause or "there is no NodeGroup"


def _no_group_fits(stuck: Stuck) -> list[Event]:
    message, topic = (
        f"No group can take this pod: {why_nothing_fits(stuck, words)}"
        for words in (str, _timeless)
    )
    return _tell(stuck.pods, "NoGroupFits", message, topic=topic, warning=True)


def _scale_up_requested(placed: Placed, nodes: int, now: float) -> Iterator[Event]:
    pods, group = placed.pods, placed.group
    message = f"Asked {group} for {count(nodes, 'node')}"
    yield from _tell(pods, "ScaleUpRequested", message, topic=f"{group} at {now}")
    if placed.passed_over:
        message, topic = (
            f"Fell back to {group}: {_listed(placed.passed_over, words)}"
            for words in (str, _timeless)
        )
        yield from _tell(pods, "FellBack", message, topic=topic)
    if placed.is_last_resort:
        message = f"No other group can take this CPU-only pod, so it gets a node of {group}"
        yield from _tell(pods, "AcceleratorAsLastResort", message, topic=message, warning=True)


def _unknown_preferences(demand: Demand, groups: Container[str]) -> list[Event]:
    unknown = [name for name in demand.shape.prefer if name not in groups]
    if not unknown:
        return []
    message = f"stepwell.dev/prefer names no NodeGroup: {', '.join(unknown)}"
    return _tell(demand.pods, "UnknownPreferredGroup", message, topic=message, warning=True)


def _tell(
    pods: list[Pod], reason: str, message: str, *, topic: str, warning: bool = False
) -> list[Event]:
    real = (pod for pod in pods[:PODS_TOLD] if not pod.is_stand_in)
    return [Event(pod, reason, message, warning, topic) for pod in real]


def _timeless(obstacle: Obstacle) -> str:
    return obstacle.without_countdown()


def _listed(by_group: Mapping[str, Obstacle], words: Callable[[Obstacle], str]) -> str:
    """Groups whose obstacles read the same are named together."""
    alike: dict[str, list[str]] = defaultdict(list)
    for group, obstacle in by_group.items():
        alike[str(obstacle)].append(group)
    return "; ".join(f"{', '.join(names)}: {words(by_group[names[0]])}" for names in alike.values())


# About writes.


def drain_step(change: NodeChange) -> Event | None:
    """For a change to a node that begins a drain or undoes one."""
    node, before, after = change.node, change.node.marks.drain, change.marks.drain
    if before and not after:
        why = change.undone_by or "no NodeGroup manages it now"
        return Event(node, "DrainUndone", f"Gave up its drain ({_motive(before)}): {why}")
    if after is None:
        return None
    motive = _motive(after)
    if after.reason is DisruptionReason.UNHEALTHY:
        motive += f" ({node.problem.condition if node.problem else 'not Ready'})"
    if after.phase is Phase.WAITING:
        message = f"To be drained once its pods have room elsewhere: {motive}"
        return None if before else Event(node, "Replacing", message)
    is_news = not before or before.phase is Phase.WAITING or before.reason is not after.reason
    return Event(node, "Draining", f"Draining: {motive}") if is_news else None


def evicted(evict: Evict) -> Event:
    return Event(evict.pod, "Evicted", f"Evicted from {evict.pod.node}: {_motive(evict.drain)}")


def detached(detach: Detach) -> Event:
    message = f"Serves until its successor is Ready, and then leaves {detach.pod.node}"
    return Event(detach.pod, "Surging", f"{message}: {_motive(detach.drain)}")


def reattached(pod: Pod) -> Event:
    return Event(pod, "SurgeUndone", f"Back in its ReplicaSet, as {pod.node} is no longer drained")


def terminated(termination: Termination, group: Group) -> Event:
    node, reason = termination.node, termination.reason
    drain = node.marks.drain if node else None
    motive = _motive(drain) if drain and drain.reason is reason else reason
    message = f"Terminated {termination.machine.provider_id}: {motive}"
    return Event(node or group, "Terminated", message)


def _motive(drain: Drain) -> str:
    saving = f", saving ${round(drain.saving, 4):g} an hour" if drain.saving else ""
    return f"{drain.reason}{saving}"
