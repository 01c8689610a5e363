"""What one pass tells the next. A group's part is stored in its status, field for field.

Stored values outlive releases: add fields with defaults, and never rename one.
"""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from stepwell.core.model.causes.blockers import Blocker, Overdue
from stepwell.core.model.devices import Device
from stepwell.core.model.memo import Memo
from stepwell.core.model.resources import Resources
from stepwell.core.model.search import Search
from stepwell.core.model.selectors import Labels
from stepwell_providers.values import Description, FailureCause, Order


class OpenOrder(Struct, frozen=True, rename="camel", omit_defaults=True):
    """An intent to buy, kept until the cloud's own listing shows the result."""

    order: Order
    at: float
    accepted: int | None = None  # None until the cloud answers
    answered_at: float | None = None


class Promise(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The pods planned on each of some identical nodes that are on their way."""

    zone: str
    nodes: int
    pods: Mapping[str, int] = {}  # by shape key
    hold: bool = False
    gang: str = ""


class Backoff(Struct, frozen=True, rename="camel"):
    """The latest failure in a zone. It outlives `until`: only a machine that joins clears it."""

    zone: str  # empty for the whole group
    cause: FailureCause
    message: str
    failed_at: float
    until: float
    failures: int = 1

    def begins_at(self, now: float) -> bool:
        return self.failed_at == now < self.until


class Boot(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A machine that is not yet a usable node."""

    since: float
    ordered: bool = False  # by Stepwell
    surplus: bool = False  # bought for a gang that has moved on
    held: bool = False  # its node has had a hold, which may have ended since


class Unfilled(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The cloud group desires more machines than it has."""

    since: float
    moved_at: float  # when the latest machine came
    ordered: bool = False  # by Stepwell
    given_up_at: float | None = None
    machines: int = 0  # how many it lacked when last read
    in_part: bool = False  # only those that have failed are given up, and the rest are awaited
    # While the cloud tries its other zones: when each of those that it has tried first failed.
    failed_in: Mapping[str, float] = {}

    @property
    def is_awaited(self) -> bool:
        """Whether any of them may still come."""
        return self.given_up_at is None or self.in_part


class Learned(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What the group's real nodes showed."""

    allocatable: Resources  # the least, over all its instance types
    labels: Labels
    revision: str  # of the description and the settings that it was learned under
    sizes: Mapping[str, Resources] = {}  # of a mixed group: by each type that has been seen
    static_pods: Resources | None = None  # what they request in all; None until it is known


class Absence(Struct, frozen=True, rename="camel"):
    """A node of the group lacked these DRA drivers, or the device plugins for their hardware."""

    node: str
    drivers: tuple[str, ...]
    until: float  # when the group may be tried again
    revision: str  # of its description and its spec: a change to either gets a new try

    def holds(self, revision: str, now: float) -> bool:
        return revision == self.revision and now < self.until


class Refusal(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A pod that stays pending beside a node that should take it."""

    shape: str
    pod: str  # UID
    node: str
    since: float
    confirmed: bool = False
    # How the node differs from its template. If it does, only its group is ruled out.
    mismatch: str = ""
    generation: int = 0  # of the node's group: a new spec gets a new try


class Eviction(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Stored before it is sent. It counts against its workload until it has a successor."""

    workload: str  # the controller's kind, namespace and name
    pod: str  # UID
    at: float
    successor: str = ""  # the UID of a Ready pod, which can succeed no other


class Interruptions(Struct, frozen=True, rename="camel"):
    """The machines that the cloud took or warned about, as a share of their pool. See `risk.py`."""

    zone: str  # empty for the whole group
    weight: float  # as it was at that time
    at: float  # of the latest


class Drift(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Some of the group's machines are not of the template that it has now."""

    template: str
    since: float  # when that was first seen
    # The generation of the spec under which a machine of the template failed to join, if none has.
    failed_in_generation: int | None = None


class GroupMemory(Struct, frozen=True, rename="camel", omit_defaults=True):
    request: OpenOrder | None = None
    promises: tuple[Promise, ...] = ()
    backoffs: tuple[Backoff, ...] = ()
    booting: Mapping[str, Boot] = {}  # by provider ID
    # By machine name, for a short while: when each node that has started was born, and when each
    # machine was first seen leaving. Neither goes back, whatever a later read shows.
    started: Mapping[str, float] = {}
    gone: Mapping[str, float] = {}
    doubted_since: float | None = None  # the cloud's listing has seemed out of date since then
    unfilled: Unfilled | None = None
    last_failure_at: float = 0  # by the cloud's clock
    had_node: bool = False
    size: int = 0  # when last read, for budgets to count while the group cannot be read
    learned: Learned | None = None
    # By instance type: each kind of device that a real node published, and how many.
    devices: Mapping[str, tuple[tuple[Device, int], ...]] = {}
    fewer_devices_until: float = 0  # when to forget `devices` that are fewer than foretold
    no_devices: Absence | None = None
    no_plugin: Absence | None = None
    refusals: tuple[Refusal, ...] = ()
    evictions: tuple[Eviction, ...] = ()  # of pods from its nodes
    interruptions: tuple[Interruptions, ...] = ()
    interrupted: Mapping[str, float] = {}  # by machine name: when it was added to `interruptions`
    drift: Drift | None = None
    replacing_in: str = ""  # the zone whose old or drifted nodes have their turn
    description: Description | None = None  # the last one read


class Advice(Struct, frozen=True):
    """Kept until the ladder changes, as it compares every group with every other."""

    ladder: Sequence[object] = ()
    messages: Mapping[str, str] = {}  # by group


class DemandSample(Struct, frozen=True):
    at: float
    requested: Resources  # by all the pods that need a node, whether or not they have one


class Setback(Struct, frozen=True):
    """Why an overdue node could not be replaced, when that was last tried."""

    blocker: Blocker
    at: float


class Memory(Struct, frozen=True):
    groups: Mapping[str, GroupMemory] = {}
    # The rest is not stored: losing it can cost time or a saving, but breaks no guarantee.
    refusals: tuple[Refusal, ...] = ()  # unconfirmed, or by nodes of no group
    purchase_cursor: int = 0  # where a backlog that is too long for one pass goes on
    demand: Sequence[DemandSample] = ()  # oldest first
    search: Search = Search()
    overdue: Mapping[str, Overdue] = {}  # by node, as the last search left them
    setbacks: Mapping[str, Setback] = {}  # by the node's UID
    toleration_refused_at: float = -math.inf
    advice: Advice = Advice()
    memo: Memo | None = None
