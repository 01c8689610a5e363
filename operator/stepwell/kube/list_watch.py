"""List, then watch, for bound pods and every other kind that kopf does not watch."""

import random
import time
from typing import NoReturn

import structlog

from stepwell.kube.client import Client
from stepwell.kube.errors import ApiError, Expired, NotFound
from stepwell.kube.reflector import Reflector
from stepwell.kube.watch_health import TRIAL_SECONDS
from stepwell.manifests.kinds import OPTIONAL

LOOK_FOR_CRD_EVERY = 10
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2

log = structlog.get_logger()


class ListWatch:
    def __init__(self, api: Client, reflector: Reflector) -> None:
        self._api, self._reflector = api, reflector
        self._version = ""
        self._pause = FIRST_PAUSE

    def run(self) -> NoReturn:
        while True:
            time.sleep(self.turn())

    def turn(self) -> float:
        """Follow one watch to its end. Returns how long to pause before the next."""
        reflector, began = self._reflector, time.monotonic()
        try:
            self._follow()
        except Expired:
            self._version = ""
            reflector.health.behind()
        except NotFound as error:
            self._version = ""
            if reflector.kind in OPTIONAL:
                reflector.clear()
                reflector.health.well()
                return LOOK_FOR_CRD_EVERY
            reflector.health.broke(error)
        except ApiError as error:
            reflector.health.broke(error)
        except Exception as error:
            log.exception("watch failed", watch=reflector.health.name)
            self._version = ""
            reflector.health.broke(error)
        if reflector.health.current and time.monotonic() - began > TRIAL_SECONDS / 2:
            self._pause = FIRST_PAUSE
            return 0
        pause, self._pause = self._pause, min(self._pause * 2, LONGEST_PAUSE)
        return pause * random.uniform(0.5, 1)

    def _follow(self) -> None:
        reflector, health = self._reflector, self._reflector.health
        self._version = since = self._version or reflector.relist(progress=health.heard)
        seconds = health.next_watch_seconds
        for event in self._api.watch(
            reflector.kind, reflector.selector, since, seconds, health.opened
        ):
            self._version = reflector.deliver(event.type, event.object)
        health.ended()
