"""Asks the solver for the cheapest new nodes that would hold some nodes' pods.

A pass asks only so often, and remembers each answer for as long as the pods and what is on sale
stay the same.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from stepwell.core.consolidation.proposals import Move
from stepwell.core.consolidation.stock import Stock
from stepwell.core.disruption.reschedule import may_move
from stepwell.core.disruption.trades import ceiling, hourly_cost
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.resources import Resources
from stepwell.core.model.search import Quote, Quotes
from stepwell.core.packing.solve import Packer, solve
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.provisioning.provisioner import Provisioner
from stepwell.core.scheduling.demand import classes, count_unplaced
from stepwell.core.scheduling.ledger import Ledger, nowhere
from stepwell_providers.values import ATTACHMENTS

# A quote is dropped within this time, since pods and nodes elsewhere can change it too.
_ASKED_AGAIN_AFTER = 6 * 3600
# A trade of this many pods uses up as much of a pass's effort as one more trade.
_PODS_TO_A_TRADE = 10
_THOROUGH = 10  # times the effort of a quick packing


class Repacker:
    def __init__(
        self,
        ledger: Ledger,
        offerings: Offerings,
        stock: Stock,
        earlier: Quotes,
        *,
        effort: int,
        now: float,
    ) -> None:
        self._ledger = ledger
        self._offerings = offerings
        self._stock = stock
        self._earlier = earlier
        self._effort_left = effort
        self._period = now // _ASKED_AGAIN_AFTER
        self.quotes: dict[Hashable, Quote] = {}
        self.ran_out_of_effort = False

    def quote(self, moves: Sequence[Move], packer: Packer) -> Quote:
        """The nodes to buy, if those would pay. All the moves are from one tier, and alike."""
        pods = frozenset(move.candidate.node.tenancy for move in moves)
        key = moves[0].destination, self._period, self._stock.digest, pods, packer
        quote = self._earlier.get(key)
        if quote is None and (quote := self._ask(moves, packer)) is None:
            self.ran_out_of_effort = True
            return Quote()
        self.quotes[key] = quote
        return quote

    def _ask(self, moves: Sequence[Move], packer: Packer) -> Quote | None:
        """None if the pass has no effort left."""
        most, pods = ceiling(moves), [pod for m in moves for pod in m.candidate.node.workloads]
        suitable = [each for each in self._stock.on_sale if _suits(each, moves, most)]
        if len(moves) > 1 and any(map(is_zonal, pods)):
            # Which of many spread pods would change zone depends on the order of their evictions.
            zones = {"", moves[0].candidate.info.zone}
            suitable = [each for each in suitable if each.info.zone in zones]
        if not (suitable and _could_pay(pods, suitable, most)):
            return Quote()
        if self._effort_left <= 0:
            return None
        effort = 1 + len(pods) // _PODS_TO_A_TRADE
        self._effort_left -= effort * _THOROUGH if packer is solve else effort
        return self._tightest_packing(moves, pods, suitable, packer)

    def _tightest_packing(
        self, moves: Sequence[Move], pods: list[Pod], suitable: list[Offering], packer: Packer
    ) -> Quote:
        """Empty if some pod fits on none, or it does not pay. The ledger is left as it was."""
        ledger, (source, destination) = self._ledger, moves[0]
        checkpoint, start = ledger.checkpoint(), len(ledger.infos)

        def allow(shape: Shape, offering: Offering) -> bool:
            return offering in suitable and may_move(shape, source.info, offering.info, destination)

        for move in moves:
            ledger.vacate(move.candidate.info)
        demands = classes(pods, ledger)
        Provisioner(ledger, self._offerings, nowhere, allow, packer).provision(demands)
        by_place = {(each.state, each.info.zone): each for each in suitable}
        infos = [] if count_unplaced(demands) else ledger.planned_nodes(start)
        coming = [by_place[info.state, info.zone].info for info in infos if info.state]
        quote = Quote(tuple(i.name for i in coming), tuple(dict(i.planned_pods) for i in infos))
        ledger.rollback(checkpoint)
        return quote if sum(map(hourly_cost, coming)) <= ceiling(moves) else Quote()


def is_zonal(pod: Pod) -> bool:
    return bool(pod.shape.wide_rules or pod.shape.placement.volumes)


def _suits(offering: Offering, moves: Sequence[Move], most: float) -> bool:
    is_alike = len(moves) == 1 and moves[0].candidate.state is offering.state
    return not is_alike and hourly_cost(offering.info) <= most and moves[0].may_buy(offering)


def _could_pay(pods: list[Pod], suitable: list[Offering], most: float) -> bool:
    """A lower bound that saves most trades the solver: each request at its best price."""
    machines = [(hourly_cost(offering.info), offering.info.allocatable) for offering in suitable]
    shapes = [pod.shape for pod in pods]
    copies = Counter(shape.key for shape in shapes)
    least: dict[str, float] = defaultdict(float)
    for shape in {shape.key: shape for shape in shapes}.values():
        costs = _least_cost_by_resource(shape, machines)
        if costs is None:
            return False
        for name, cost in costs.items():
            least[name] += cost * copies[shape.key]
            if least[name] > most:
                return False
    return True


def _least_cost_by_resource(
    shape: Shape, machines: list[tuple[float, Resources]]
) -> dict[str, float] | None:
    """What one pod's share of a machine costs, by each resource alone. None if it fits on none."""
    needs = {name: n for name, n in shape.requests.items() if not name.startswith(ATTACHMENTS)}
    for name, need in needs.items():
        machines = [(cost, has) for cost, has in machines if has.get(name, 0) >= need]
    if not machines:
        return None
    return {
        name: min([cost / has[name] for cost, has in machines]) * need
        for name, need in needs.items()
    }
