"""A group as one pass finds it: its template, its machines, and what may be done to it."""

from dataclasses import dataclass, field

from stepwell.core.model.causes.blockers import InBlackout
from stepwell.core.model.causes.mismatches import Mismatch
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import GroupMemory
from stepwell.core.model.snapshot import CloudView
from stepwell.core.model.templates import Template
from stepwell.core.state.machines import MachineStatus, Stage
from stepwell_providers.values import Failure


@dataclass(slots=True, eq=False)
class GroupState:
    group: Group
    view: CloudView
    memory: GroupMemory  # as this pass leaves it
    minimum: int
    maximum: int
    headroom: int
    template: Template | None = None
    machines: list[MachineStatus] = field(default_factory=list)
    awaited: int = 0  # promised machines that do not exist yet
    size: int = 0  # machines that exist or are promised
    failures: list[Failure] = field(default_factory=list)  # news in this pass
    conflict: Obstacle | None = None
    mismatch: Mismatch | None = None  # between its newest node and its template
    blackout: InBlackout | None = None
    name: str = field(init=False)

    def __post_init__(self) -> None:
        self.name = self.group.name

    @property
    def is_dormant(self) -> bool:
        """Whether it has no machine, purchase or failure to follow. Most groups are dormant."""
        memory, seen = self.memory, self.view.observation
        if seen is None or seen.machines or seen.desired or memory.size:
            return False
        under_way = memory.request or memory.unfilled or memory.promises or memory.booting
        has_fault = self.view.read_fault or self.view.write_fault
        return not (under_way or memory.backoffs or memory.drift or has_fault)

    @property
    def price(self) -> float | None:
        """The most that its next machine may cost, in USD an hour."""
        return self.template.hourly() if self.template else None

    @property
    def live_machines(self) -> list[MachineStatus]:
        return [status for status in self.machines if status.stage is not Stage.LEAVING]

    @property
    def zones(self) -> tuple[str, ...]:
        return self.memory.description.zones if self.memory.description else ()

    @property
    def can_aim(self) -> bool:
        """Whether an order can name its machines' zones."""
        return bool(self.memory.description and self.memory.description.aims_at_zones)

    @property
    def is_rolling(self) -> bool:
        """Whether its owner, such as EKS or GKE, is replacing its machines."""
        return bool(self.view.observation and self.view.observation.updating)

    @property
    def writable(self) -> bool:
        return not self.conflict and self.group.paused != "all"

    @property
    def fresh(self) -> bool:
        """Whether the latest read of its cloud group worked, and is believed."""
        return self.view.observation is not None and self.view.read_fault is None

    @property
    def accepts_a_change(self) -> bool:
        return self.writable and self.fresh and not self.view.busy
