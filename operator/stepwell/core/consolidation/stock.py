"""The machines that a trade may ask for."""

from collections.abc import Hashable, Iterable
from functools import cached_property

from stepwell.core.disruption.trade_starter import TradeStarter
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.state.fleet import Fleet

# A group that can sell this many machines is as good as unlimited for one trade, so a quote
# outlasts a purchase that leaves at least as many.
_PLENTY = 3


class Stock:
    def __init__(self, fleet: Fleet, offerings: Offerings, starter: TradeStarter) -> None:
        self._fleet = fleet
        self._offerings = offerings
        self._starter = starter

    @cached_property
    def on_sale(self) -> list[Offering]:
        """Where the choice is free, the emptiest group and zone come first."""
        for offering in self._offerings.all:
            self._fleet.timers.consolidate_at(self._back_on_sale_at(offering))
        return sorted(filter(self._is_on_sale, self._offerings.all), key=self._offerings.crowding)

    @cached_property
    def digest(self) -> Hashable:
        """A quote holds for as long as this stays the same."""
        available = self._offerings.available
        return frozenset(
            (o.info.name, o.state.group.generation, o.price, min(_PLENTY, available(o.state)))
            for o in self.on_sale
        )

    def named(self, names: Iterable[str]) -> list[Offering] | None:
        """None if one of them is no longer on sale."""
        found = [self._by_name.get(name) for name in names]
        return list(filter(None, found)) if all(found) else None

    @cached_property
    def _by_name(self) -> dict[str, Offering]:
        return {offering.info.name: offering for offering in self.on_sale}

    def _is_on_sale(self, offering: Offering) -> bool:
        state = offering.state
        if offering.hoped_for:
            return False  # a saving is not worth machines in the wrong zones
        if state.is_rolling:
            return False  # an order that failed could not be withdrawn
        if self._fleet.now < offering.no_trade_until:
            return False  # its machines have lately been interrupted
        if self._starter.is_being_probed(offering):
            return False
        return self._offerings.is_open(offering)

    def _back_on_sale_at(self, offering: Offering) -> float:
        failure = offering.last_failure
        return max(failure.until if failure else 0, offering.no_trade_until)
