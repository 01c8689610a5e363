"""What a scenario can do to a fake cloud, so that one test runs on both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from stepwell_providers.values import FailureCause, Taint

# "lose-reply" carries the call out and then fails it.
Fault = Literal["throttle", "error", "hang", "forbid", "lose-reply"]


@dataclass(frozen=True, slots=True)
class Instance:
    """A machine, with what its kubelet would register."""

    provider_id: str
    node_name: str
    group: str
    zone: str
    instance_type: str
    spot: bool
    launched_at: float
    allocatable: Mapping[str, int]  # CPU in millicores, the rest in base units
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    attach_limits: Mapping[str, int] = field(default_factory=dict)  # by CSI driver
    static_pods: Mapping[str, int] = field(default_factory=dict)  # by name: its CPU, in millicores


@dataclass(frozen=True, slots=True)
class Call:
    at: float  # when it arrived
    action: str  # the IAM action or permission that it needs
    group: str  # empty unless it names one group
    write: bool
    buys: bool  # it asks for more machines


class FakeCloud(Protocol):
    """A server on loopback, as a context manager. Groups go by name, created ones included."""

    delay: float  # seconds from a request for machines to the machines or the failure
    calls: list[Call]
    removed_by_cloud: list[str]  # provider IDs that the cloud itself picked to scale in
    zones: tuple[str, ...]  # three

    def environment(self) -> dict[str, str]:
        """The variables that point the SDK here, with dummy credentials."""

    def add_group(
        self,
        name: str,
        instance_type: str,
        *,
        spot: bool = False,
        zones: Sequence[str] = (),
        minimum: int = 0,
        maximum: int = 1000,
        synchronous: bool = True,
    ) -> dict[str, Any]:
        """Make an empty group, in the first zone by default. Returns `{"aws" or "gcp": spec}`.

        `synchronous` says whether the group allows synchronous launches, where the cloud has them.
        """

    def add_template(self, name: str) -> dict[str, Any]:
        """Make a launch or instance template. Returns the same, with `create` filled in."""

    def set_stock(
        self,
        group: str,
        stock: int | None,
        *,
        zone: str = "",
        cause: FailureCause = FailureCause.SOLD_OUT,
    ) -> None:
        """Allow this many more launches (None: any number), then fail them for `cause`."""

    def set_silent(self, group: str, silent: bool = True) -> None:
        """Accept requests, but neither deliver nor report a failure."""

    def set_fault(self, fault: Fault | None, *, action: str = "", times: int | None = None) -> None:
        """Spoil calls whose action contains `action`, `times` times or until cleared."""

    def lag(self, group: str, *, fresh: int, stale: int) -> None:
        """Once `fresh` reads have shown a new size, `stale` more show the group as it is now."""

    def limit_rate(self, per_second: float | None, burst: int = 1) -> None:
        """Throttle calls beyond one allowance, which all groups share. None lifts it."""

    def set_updating(self, group: str, updating: bool = True, *, surge: int = 0) -> None:
        """A roll adds `surge` to the desired size while it lasts."""

    def change_template(self, group: str) -> None:
        """Make the group's next machines from a new version, and leave those that it has."""

    def set_desired(self, group: str, desired: int) -> None:
        """Resize as someone at the console would."""

    def desired(self, group: str) -> int: ...

    def instances(self, group: str | None = None) -> list[Instance]:
        """The live machines. Cheap enough to call ten times a second."""

    def launched(self, group: str | None = None) -> int:
        """How many machines were ever launched."""

    def interrupt(self, provider_id: str, *, notice: float | None) -> None:
        """Take a machine after `notice` seconds of warning; with None, at once and unwarned."""

    def interruption_queue(self) -> str | None:
        """What to pass as `--interruption-queue`, where the cloud has one."""

    def resources(self) -> list[str]:
        """The names of every group and template, to show that nothing was left behind."""

    def reset(self) -> None:
        """Forget all groups, machines, faults and calls."""
