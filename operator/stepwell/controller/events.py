"""Posts Events, each once."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from stepwell.controller.context import Context
from stepwell.core.model.plan import Event
from stepwell.core.model.pods import Pod
from stepwell.kube.errors import ApiError, NotLeader
from stepwell.manifests.patches import event_body
from stepwell.manifests.wire import Json

# The most Events in one pass. More would only slow the API server when it is busiest.
_MOST = 200


class Events:
    def __init__(self, context: Context, identity: str) -> None:
        self._context = context
        self._identity = identity
        self._told: dict[tuple[str, str], str] = {}

    def post(self, events: list[Event], pending: tuple[Pod, ...]) -> None:
        """Post the new ones among the Events that each pass repeats for as long as they hold."""
        if self._told:
            alive = {pod.uid for pod in pending} | {event.subject.uid for event in events}
            self._told = {key: topic for key, topic in self._told.items() if key[0] in alive}
        news = [e for e in events if self._told.get((e.subject.uid, e.reason)) != e.topic][:_MOST]
        self._told |= {(event.subject.uid, event.reason): event.topic for event in news}
        self.send(news)

    def send(self, events: Sequence[Event]) -> None:
        """Post Events about what has just been done. Any thread may call this."""
        now = self._context.clock()
        if bodies := [event_body(event, now, self._identity) for event in events]:
            self._context.workers.spawn(partial(self._send, bodies))

    def _send(self, bodies: list[Json]) -> None:
        for body in bodies:
            # An Event is a courtesy: the log and `stepwell why` have the same facts.
            with suppress(ApiError, NotLeader):
                self._context.kube.create_event(body)
