"""What each node has free, in a form that is quick to change and quick to search."""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

# What a pod takes: pairs of a column and an amount above zero. A resource that it does not ask for
# is not compared, so it fits even a node that is over its capacity in that one.
Need = tuple[tuple[int, int], ...]
Mask = NDArray[np.bool_]  # by the nodes' indices

# Up to this many nodes, a loop is quicker than the calls into numpy.
_FEW = 24


class Scoring(Enum):
    """The order in which nodes are tried, by kube-scheduler's names for its strategies."""

    NONE = auto()  # as they entered the ledger
    MOST_ALLOCATED = auto()
    LEAST_ALLOCATED = auto()


class FreeCapacity:
    """The first two columns are CPU and memory, which the scheduler scores nodes by."""

    def __init__(self, width: int) -> None:
        self.rows: list[list[int]] = []
        self.open: list[bool] = []
        self._shares: list[tuple[float, float]] = []  # of the node, for one unit of each
        # A copy by column, brought up to date only when it is searched.
        self._columns = np.zeros((width, 0), np.int64)
        self._open = np.zeros(0, np.bool_)
        self._weights = np.zeros((2, 0))
        self._changed: set[int] = set()

    def append(self, row: list[int], cpu: int, memory: int, is_open: bool) -> None:
        self._changed.add(len(self.rows))
        self.rows.append(row)
        self.open.append(is_open)
        self._shares.append((1 / max(1, cpu), 1 / max(1, memory)))

    def pop(self) -> None:
        del self.rows[-1], self.open[-1], self._shares[-1]
        self._changed.discard(len(self.rows))

    def take(self, index: int, need: Need, times: int) -> None:
        row = self.rows[index]
        for column, amount in need:
            row[column] -= amount * times
        self._changed.add(index)

    def set_open(self, index: int, is_open: bool) -> None:
        self.open[index] = is_open
        self._changed.add(index)

    def free_share(self, index: int, cpu: int = 0, memory: int = 0) -> float:
        """From 0 for a full node to 2 for an empty one, once this much more is taken."""
        row, shares = self.rows[index], self._shares[index]
        return (row[0] - cpu) * shares[0] + (row[1] - memory) * shares[1]

    @property
    def has_few(self) -> bool:
        return len(self.rows) <= _FEW

    def search_few(self, need: Need, scoring: Scoring) -> Iterator[int]:
        """The indices of the open nodes that have enough free, best first."""
        found = [index for index, is_open in enumerate(self.open) if is_open]
        for column, amount in need:
            found = [index for index in found if self.rows[index][column] >= amount]
        if scoring is not Scoring.NONE:
            cpu, memory = _cpu_and_memory(need)
            emptiest_first = scoring is Scoring.LEAST_ALLOCATED
            found.sort(
                key=lambda index: self.free_share(index, cpu, memory), reverse=emptiest_first
            )
        return iter(found)

    def search(self, need: Need, scoring: Scoring, among: Mask) -> Iterator[int]:
        """As `search_few`, for any number of nodes, and only for those in `among`."""
        n = len(self.rows)
        indices = (self._fits(need) & among).nonzero()[0]
        columns = self._columns[:, :n]
        if scoring is not Scoring.NONE and len(indices) > 1:
            (cpu, memory), weights = _cpu_and_memory(need), self._weights[:, :n]
            free_shares = (columns[0] - cpu) * weights[0] + (columns[1] - memory) * weights[1]
            ranks = free_shares[indices] * (-1 if scoring is Scoring.LEAST_ALLOCATED else 1)
            # The best is nearly always taken, so the rest are sorted only if it is not.
            yield int(indices[ranks.argmin()])
            indices = indices[ranks.argsort(kind="stable")[1:]]
        yield from map(int, indices)

    def with_room(self, need: Need) -> Iterator[int]:
        return map(int, self._fits(need).nonzero()[0])

    def _fits(self, need: Need) -> Mask:
        self._refresh()
        n = len(self.rows)
        fits = self._open[:n].copy()
        for column, amount in need:
            fits &= self._columns[column, :n] >= amount
        return fits

    def _refresh(self) -> None:
        n, width = len(self.rows), len(self._columns)
        if n > len(self._open) or len(self._changed) > n // 4:
            self._columns = np.zeros((width, 2 * n), np.int64)
            self._open, self._weights = np.zeros(2 * n, np.bool_), np.zeros((2, 2 * n))
            self._columns[:, :n] = np.transpose(self.rows)
            self._open[:n], self._weights[:, :n] = self.open, np.transpose(self._shares)
        else:
            for index in self._changed:
                self._columns[:, index], self._open[index] = self.rows[index], self.open[index]
                self._weights[:, index] = self._shares[index]
        self._changed.clear()


def _cpu_and_memory(need: Need) -> tuple[int, int]:
    amounts = dict(need)
    return amounts.get(0, 0), amounts.get(1, 0)
