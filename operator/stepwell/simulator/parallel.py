"""Replays several ladders at once: the first in this process, and each other in its own."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from stepwell.simulator.replay import replay
from stepwell.simulator.values import Conditions, Objects, Outcome, Progress, TracePod

_LEAST_NEWS = 0.005  # so that a pipe never fills with progress
_HUNG_UP = (EOFError, ConnectionError)


class ReplayFailed(Exception):
    pass


def replay_all(
    ladders: Sequence[Objects], pods: Sequence[TracePod], conditions: Conditions, progress: Progress
) -> list[Outcome]:
    """An outcome for each ladder. Ladders that have the same objects share one replay."""
    firsts = [next(i for i, other in enumerate(ladders) if _same(each, other)) for each in ladders]
    distinct = {index: ladders[index] for index in firsts}
    outcomes = _replay_each(list(distinct.values()), pods, conditions, progress)
    by_index = dict(zip(distinct, outcomes, strict=True))
    return [by_index[index] for index in firsts]


def _same(one: Objects, other: Objects) -> bool:
    """Whether they have the same objects, in any order. No ladder has an object twice."""
    return len(one) == len(other) and all(each in other for each in one)


def _replay_each(
    ladders: Sequence[Objects], pods: Sequence[TracePod], conditions: Conditions, progress: Progress
) -> list[Outcome]:
    with ExitStack() as running:
        others = [_Other(running, ladder, pods, conditions) for ladder in ladders[1:]]

        def tell(own: float) -> None:
            progress((own + sum(other.look() for other in others)) / len(ladders))

        first = replay(ladders[0], pods, conditions, tell)
        while busy := [other.pipe for other in others if other.outcome is None]:
            wait(busy)
            tell(1)
        return [first, *(other.outcome for other in others if other.outcome)]


class _Other:
    """Its pipe brings how much is done, again and again, and then the outcome."""

    def __init__(
        self, running: ExitStack, ladder: Objects, pods: Sequence[TracePod], conditions: Conditions
    ) -> None:
        context = multiprocessing.get_context("spawn")  # the solver's threads do not survive a fork
        self.pipe, theirs = context.Pipe()
        self.outcome: Outcome | None = None
        self._done = 0.0
        process = context.Process(target=_work, args=(theirs,))
        # Ctrl-C is for this process to handle, and a signal that is ignored stays so in a child.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
            running.enter_context(self.pipe)
            running.callback(_end, process)
        finally:
            signal.signal(signal.SIGINT, handler)
            theirs.close()
        with suppress(*_HUNG_UP):  # `look` will say so
            self.pipe.send((ladder, pods, conditions))

    def look(self) -> float:
        while self.outcome is None and self.pipe.poll():
            try:
                news = self.pipe.recv()
            except _HUNG_UP:
                raise ReplayFailed("the process that replayed another ladder has died") from None
            if isinstance(news, Outcome):
                self.outcome, self._done = news, 1
            else:
                self._done = news
        return self._done


def _end(process: BaseProcess) -> None:
    process.kill()
    process.join()


def _work(pipe: Connection) -> None:
    told = 0.0

    def tell(done: float) -> None:
        nonlocal told
        if done - told >= _LEAST_NEWS:
            told = done
            pipe.send(done)

    with suppress(*_HUNG_UP):  # the parent was killed
        ladder, pods, conditions = pipe.recv()
        pipe.send(replay(ladder, pods, conditions, tell))
