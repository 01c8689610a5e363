"""The least that some pods can cost. It shares no code with Stepwell's solver.

This is the cutting-stock linear program, solved by column generation. Parts of nodes may be bought
and zones are ignored, so no real packing costs less.
A rule about hosts counts as one replica to a node.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import highspy
import numpy as np

from stepwell_lab.service_mix import AGENT, MACHINES, ServiceMix

# The answer is under the linear program's optimum, by at most this part of it.
_GAP = 0.001
_FILLINGS_KEPT = 3000


class Pods(NamedTuple):
    size: Sequence[float]  # in each resource
    replicas: int
    most_to_a_node: int


class Offer(NamedTuple):
    price: float
    room: Sequence[float]  # in the same resources, once its DaemonSets have theirs


# Each is a machine's price, and the replicas of each size on it.
Fillings = list[tuple[float, Any]]


def least_cost(mix: ServiceMix) -> float:
    """In USD an hour."""
    pods = [Pods(s.size, s.replicas, 1 if mix.on_hosts else s.replicas) for s in mix.services]
    offers = [Offer(m.price, np.subtract(m.allocatable, AGENT).tolist()) for m in MACHINES]
    return least_cost_of(pods, offers, [])


def least_cost_of(pods: Sequence[Pods], offers: Sequence[Offer], known: Fillings) -> float:
    """`known` are fillings to start from. It is left with the latest, for a like problem."""
    master = _program()
    for row, alike in enumerate(pods):
        master.addRow(alike.replicas, np.inf, 0, [], [])
        master.addCol(10 * max(offer.price for offer in offers), 0, np.inf, 1, [row], [1])
    fillings: Fillings = []

    def add(price: float, filling: Any) -> None:
        rows = filling.nonzero()[0]
        master.addCol(price, 0, np.inf, len(rows), rows, filling[rows])
        fillings.append((price, filling))

    for price, filling in known:
        add(price, np.minimum(filling, [alike.most_to_a_node for alike in pods]))
    proven, best_bargain = 0.0, 2.0
    while True:
        master.run()
        known[:] = fillings[-_FILLINGS_KEPT:]
        cost, values = master.getObjectiveValue(), np.array(master.getSolution().row_dual)
        # While large bargains remain, a rough search finds them sooner.
        gap, best_bargain = max(_GAP / 2, (best_bargain - 1) / 3), 1.0
        for offer in offers:
            filling, most_value = _most_valuable(pods, offer, values, gap)
            add(offer.price, filling)
            best_bargain = max(best_bargain, most_value / offer.price)
        # Farley's bound: scaled down until no filling is a bargain, the values are a dual solution.
        proven = max(proven, cost / best_bargain)
        if proven >= cost * (1 - _GAP):
            return proven


def _most_valuable(
    pods: Sequence[Pods], offer: Offer, values: Any, gap: float
) -> tuple[Any, float]:
    """The replicas of each size for one such machine, and a value that no filling passes."""
    knapsack, rows = _program(), list(range(len(offer.room)))
    knapsack.setOptionValue("mip_rel_gap", gap)
    for room in offer.room:
        knapsack.addRow(0, room, 0, [], [])
    for column, (alike, value) in enumerate(zip(pods, values, strict=True)):
        most = alike.most_to_a_node if value > 0 else 0
        knapsack.addCol(-value, 0, most, len(rows), rows, alike.size)
        knapsack.changeColIntegrality(column, highspy.HighsVarType.kInteger)
    knapsack.run()
    return np.round(knapsack.getSolution().col_value), -knapsack.getInfo().mip_dual_bound


def _program() -> Any:
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)  # as Stepwell's solver has it: a process has one setting
    return highs
