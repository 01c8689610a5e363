"""Keeps a view of every cloud group. All reading is in jobs, so a slow cloud delays no pass."""

import math
import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from stepwell.controller.cloud_link import CloudLink, pause
from stepwell.controller.context import Context
from stepwell.core.model.memory import GroupMemory
from stepwell.core.model.snapshot import CloudView
from stepwell.manifests.groups import GroupObject
from stepwell_providers.contract import CloudError, GroupSpec, TellUser
from stepwell_providers.specs import AwsSpec
from stepwell_providers.values import Observation

# An unfilled request is read again after this share of its age, so that a shortage is seen about
# that much later than the cloud shows it, and a slow cloud is not asked in vain.
_PATIENCE = 1 / 16
_NO_MEMORY = GroupMemory()


class CloudReads:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.lock = threading.Lock()
        self.links: dict[str, CloudLink] = {}
        # The specs last seen, to be known again by identity: comparing their fields is slow.
        self._followed: dict[str, GroupSpec | None] = {}

    def follow(self, groups: Mapping[str, GroupObject], now: float) -> None:
        """Keep one link for each valid NodeGroup."""
        followed, self._followed = self._followed, {n: obj.spec for n, obj in groups.items()}
        with self.lock:
            for name, link in list(self.links.items()):
                obj = groups.get(name)
                if obj is None or obj.uid != link.spec.uid:
                    del self.links[name]
                    self._let_go(link)
            for name, obj in groups.items():
                spec, known = obj.spec, self.links.get(name)
                if spec is None:
                    self.links.pop(name, None)
                elif known is None:
                    self.links[name] = CloudLink(spec, now)
                elif spec is not followed.get(name) and spec != known.spec:
                    if spec.cloud != known.spec.cloud:
                        known.description = known.observation = None
                        known.loading_since = now
                    known.spec, known.describe_at, known.prepare_at = spec, now, now

    def rename(self, old: str, new: str, now: float) -> None:
        """The old link carries on under the new name, with any change that is under way."""
        with self.lock:
            link, successor = self.links.pop(old), self.links[new]
            link.spec, link.description = successor.spec, successor.description
            link.prepare_at = now
            self.links[new] = link

    def views(self) -> dict[str, CloudView]:
        with self.lock:
            return {name: link.view() for name, link in self.links.items()}

    def refresh(self, machines: Collection[str] | None = None) -> None:
        """Read every group soon, or those that have one of these machines."""
        with self.lock:
            for link in self.links.values():
                listed = link.observation.machines if link.observation else ()
                if machines is None or any(machine.name in machines for machine in listed):
                    link.observed_at = -math.inf

    def forget_observations(self, now: float) -> None:
        with self.lock:
            for link in self.links.values():
                link.observation, link.observed_at, link.loading_since = None, -math.inf, now
                link.epoch += 1

    def read(self, memories: Mapping[str, GroupMemory], now: float) -> float:
        """Start the reads that are due. Returns when the next one is."""
        jobs, next_at = [], math.inf
        batches: dict[object, list[tuple[CloudLink, str, int]]] = defaultdict(list)
        with self.lock:
            for name, link in self.links.items():
                if not link.describing and now >= link.describe_at:
                    link.describing = True
                    jobs.append(partial(self._describe, link, link.spec))
                elif not link.describing:
                    next_at = min(next_at, link.describe_at)
                if not link.description or link.observing or link.changing:
                    continue
                due_at = self._observe_at(link, memories.get(name, _NO_MEMORY), now)
                if now >= due_at:
                    link.observing = True
                    batches[_batch_key(link)].append((link, link.description.id, link.epoch))
                else:
                    next_at = min(next_at, due_at)
        for job in [*jobs, *(partial(self._observe, batch) for batch in batches.values())]:
            self._context.workers.spawn(job)
        return next_at

    def _observe_at(self, link: CloudLink, memory: GroupMemory, now: float) -> float:
        pace, unfilled = self._context.pace, memory.unfilled
        if link.observed_at == -math.inf:
            return now
        if link.observe_error:
            return link.observed_at + pause(link.observe_error, link.observed_at)
        moved = [memory.request.at] if memory.request else []
        moved += [unfilled.moved_at] if unfilled and unfilled.is_awaited else []
        moved += [] if memory.doubted_since is None else [memory.doubted_since]
        if moved:
            wait = max(pace.observe_unfilled, _PATIENCE * (link.observed_at - max(moved)))
            return link.observed_at + min(wait, pace.observe_booting)
        if memory.booting:
            return link.observed_at + pace.observe_booting
        # On the same beat as the other idle groups, so that one call reads them all.
        return (link.observed_at // pace.observe + 1) * pace.observe

    def _describe(self, link: CloudLink, spec: GroupSpec) -> None:
        context, before = self._context, (link.description, link.describe_error)
        try:
            described = context.providers.get(spec).describe(spec)
        except Exception as error:  # one bad group must not stop the others
            with self.lock:
                now = context.clock()
                fault = link.failed(error, link.describe_error, now)
                # What was read before still holds, unless the cloud has said otherwise.
                if isinstance(error, TellUser) or link.description is None:
                    link.describe_error = fault
                wait = pause(fault, now) if link.describe_error else context.pace.observe
                link.describing = False
                link.describe_at = now + wait if link.spec is spec else now
        else:
            with self.lock:
                link.describing = False
                if link.spec is spec:
                    now = context.clock()
                    if not link.description or link.description.id != described.id:
                        link.observation, link.observed_at = None, -math.inf
                        link.observe_error = None
                    link.description, link.describe_error = described, None
                    link.describe_at = now + context.pace.describe
                    if link.prepared and link.prepared.cloud_id not in ("", described.id):
                        self._let_go(link)  # the NodeGroup has been pointed at another group
        self._wake(news=before != (link.description, link.describe_error))

    def _observe(self, batch: Sequence[tuple[CloudLink, str, int]]) -> None:
        results = self.ask(batch[0][0].spec, [group for _, group, _ in batch])
        news = False
        with self.lock:
            for link, group, epoch in batch:
                link.observing = False
                if link.epoch == epoch and link.description and link.description.id == group:
                    news |= self.record(link, results[group])
        self._wake(news=news)

    def _wake(self, *, news: bool) -> None:
        """Only news needs a pass. Without any, a step still has to schedule the next read."""
        if news:
            self._context.changed()
        else:
            self._context.wake()

    def ask(self, spec: GroupSpec, groups: list[str]) -> Mapping[str, Observation | Exception]:
        try:
            return self._context.providers.get(spec).observe(groups)
        except Exception as error:  # a provider's fault makes its groups stale, and no more
            return dict.fromkeys(groups, error)

    def record(self, link: CloudLink, result: Observation | Exception) -> bool:
        """Call with the lock held. Returns whether it is news."""
        before = link.observation, link.observe_error
        link.observed_at = now = self._context.clock()
        if isinstance(result, Observation):
            if result.updating != bool(link.observation and link.observation.updating):
                link.prepare_at = now  # our settings are lifted for a roll, and put back after it
            link.observation, link.observe_error = result, None
        else:
            link.observe_error = link.failed(result, link.observe_error, now)
            if isinstance(result, TellUser):
                link.describe_at = min(link.describe_at, now + pause(link.observe_error, now))
        return (link.observation, link.observe_error) != before

    def _let_go(self, link: CloudLink) -> None:
        """A cloud group that has lost its NodeGroup gets its own settings back, if it can."""
        prepared, link.prepared = link.prepared, None
        named = {other.description.id for other in self.links.values() if other.description}
        if prepared and prepared.cloud_id not in named and not link.changing:
            self._context.workers.spawn(partial(self._release, prepared.spec))

    def _release(self, spec: GroupSpec) -> None:
        with suppress(CloudError):
            self._context.providers.get(spec).release(spec)


def _batch_key(link: CloudLink) -> object:
    """Healthy groups of one region are read together. A troubled one holds up only its like."""
    cloud = link.spec.cloud
    place = (
        cloud.region if isinstance(cloud, AwsSpec) else (cloud.project, cloud.region, cloud.zone)
    )
    return place, link.observe_error is not None
