"""Why a node is taken away, how each reason is treated, and how far a drain has got."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec import Struct


class DisruptionReason(StrEnum):
    """Why a node is removed. The values are stored on nodes, and shown to users."""

    EMPTY = "Empty"
    UNDERUTILIZED = "Underutilized"
    REPLACED = "Replaced"
    MOVED_BACK = "MovedBack"
    UNHEALTHY = "Unhealthy"
    EXPIRED = "Expired"
    DRIFTED = "Drifted"
    REBALANCED = "Rebalanced"
    INTERRUPTED = "Interrupted"
    NEVER_JOINED = "NeverJoined"
    GANG_MOVED = "GangMoved"
    GROUP_DELETED = "GroupDeleted"

    @property
    def traits(self) -> "Traits":
        return _TRAITS[self]


class Destination(Enum):
    """Where a node's pods may move."""

    ANYWHERE = auto()  # whatever it costs
    # The rest allow no group that a pod's own `prefer` ranks lower.
    ANY_TIER = auto()
    SAME_TIER_OR_BETTER = auto()
    BETTER_TIER = auto()


class Traits(NamedTuple):
    """How a drain is treated. The stages ask these, so a new reason needs only its own row."""

    # The node goes whether or not its pods fit elsewhere, so they may buy nodes as if pending.
    forced: bool = False
    # The cloud takes the machine anyway, so nothing delays or undoes the drain.
    unstoppable: bool = False
    # The drain counts against the group's maxUnavailable.
    takes_a_turn: bool = False
    # The drain is undone if a pod lands on the node.
    needs_empty_node: bool = False
    # The drain is undone by the policy Never.
    obeys_policy: bool = False
    # The drain does not begin on a busy node in a blackout.
    obeys_blackouts: bool = False
    # The node goes for its own condition, and not to save money. The drain is undone if that ends.
    is_upkeep: bool = False
    destination: Destination = Destination.ANY_TIER

    @property
    def obeys_minimum(self) -> bool:
        return self.obeys_policy or self.is_upkeep

    @property
    def destination_once_begun(self) -> Destination:
        """Once pods have begun to move, the scheduler's choices count, and any room will do."""
        return Destination.ANYWHERE if self.is_upkeep else Destination.ANY_TIER


_SAVING = Traits(takes_a_turn=True, obeys_policy=True, obeys_blackouts=True)
_UPKEEP = Traits(takes_a_turn=True, is_upkeep=True, destination=Destination.ANYWHERE)
_TRAITS = {
    DisruptionReason.EMPTY: Traits(needs_empty_node=True, obeys_policy=True),
    DisruptionReason.UNDERUTILIZED: _SAVING,
    DisruptionReason.REPLACED: _SAVING._replace(destination=Destination.SAME_TIER_OR_BETTER),
    DisruptionReason.MOVED_BACK: _SAVING._replace(destination=Destination.BETTER_TIER),
    DisruptionReason.UNHEALTHY: _UPKEEP,
    DisruptionReason.EXPIRED: _UPKEEP._replace(obeys_blackouts=True),
    DisruptionReason.DRIFTED: _UPKEEP._replace(obeys_blackouts=True),
    DisruptionReason.REBALANCED: Traits(forced=True, takes_a_turn=True),
    DisruptionReason.GROUP_DELETED: Traits(forced=True, takes_a_turn=True),
    DisruptionReason.INTERRUPTED: Traits(forced=True, unstoppable=True),
    DisruptionReason.NEVER_JOINED: Traits(needs_empty_node=True),
    DisruptionReason.GANG_MOVED: Traits(needs_empty_node=True),
}


# The gravest first.
UPKEEP_REASONS = tuple(reason for reason in DisruptionReason if reason.traits.is_upkeep)


class Phase(StrEnum):
    """`disruption/lifecycle.py` says what each means, and how one leads to the next."""

    WAITING = "Waiting"
    QUIET = "Quiet"
    EVICTING = "Evicting"


class Coming(Struct, frozen=True, omit_defaults=True):
    """A machine that a trade has asked for."""

    group: str
    zone: str = ""  # empty if the cloud chooses
    pods: Mapping[str, int] = {}  # by shape key, if it must be held for just these


class Trade(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Some nodes for others. Each node that goes carries the whole record."""

    id: str  # a digest of the facts that it was chosen on
    at: float
    going: tuple[str, ...]  # the nodes' names, in the order that they drain
    coming: tuple[Coming, ...]
    saving: float | None = None  # of the whole trade, in USD an hour
    begun: bool = False  # it has evicted a pod


class Drain(Struct, frozen=True, rename="camel", omit_defaults=True):
    reason: DisruptionReason
    phase: Phase
    since: float  # when this phase began, or its evictions last moved on
    deadline: float | None = None  # when the cloud takes the machine
    saving: float | None = None  # in USD an hour, where that is its purpose and prices are known
    trade: Trade | None = None

    @property
    def is_trade(self) -> bool:
        """Whether Stepwell chose to buy nodes in place of this one.

        The reason is enough, as a drain that an earlier release stored may have no `trade`.
        """
        is_better = self.reason in (DisruptionReason.REPLACED, DisruptionReason.MOVED_BACK)
        return is_better or self.trade is not None
