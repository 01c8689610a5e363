"""What users ask for: NodeGroups and NodeBudgets. Durations are in seconds."""

import math
from typing import Literal

from msgspec import Struct

from stepwell.core.model.devices import Device
from stepwell.core.model.resources import Resources
from stepwell.core.model.selectors import Labels, Selector
from stepwell_providers.values import Taint


class NodeSettings(Struct, frozen=True):
    labels: Labels = {}
    tags: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    allocatable: Resources = {}
    devices: tuple[Device, ...] = ()
    gpu_replicas: int = 1
    slots_per_gpu: int | None = None
    encoder_slots_per_gpu: int | None = None
    cpu_rate: float | None = None
    memory_rate: float | None = None


class ScaleUp(Struct, frozen=True):
    provision_timeout: float = 600
    backoff: float = 180
    headroom_nodes: int = 0
    cpu_only_pods: Literal["LastResort", "Never"] = "LastResort"
    hold: Literal["Auto", "Never"] = "Auto"


class Share(Struct, frozen=True):
    """A number of nodes, or a percentage of them."""

    amount: int
    percent: bool = False

    def of(self, nodes: int) -> int:
        return math.ceil(nodes * self.amount / 100) if self.percent else self.amount


class Window(Struct, frozen=True):
    cron: str
    duration: float
    time_zone: str = "UTC"


class ScaleDown(Struct, frozen=True):
    policy: Literal["Never", "Empty", "Underutilized"] = "Underutilized"
    after: float = 600
    max_unavailable: Share = Share(10, percent=True)
    drain_timeout: float = 900
    move_back: Literal["Never", "IfCheaper", "Always"] = "IfCheaper"
    move_back_after: float = 600
    jobs: Literal["Keep", "Evict"] = "Keep"
    local_data: Literal["Keep", "Evict"] = "Keep"
    local_volumes: Literal["Keep", "Delete"] = "Keep"
    blackouts: tuple[Window, ...] = ()


class Replace(Struct, frozen=True):
    """Never is an infinite time."""

    unhealthy_after: float = 1200
    max_age: float = math.inf
    drifted: Literal["Report", "Replace"] = "Report"


class Schedule(Struct, frozen=True):
    window: Window
    min_nodes: int = 0
    headroom_nodes: int = 0


class Group(Struct, frozen=True):
    name: str
    max_nodes: int
    labels: Labels = {}  # the NodeGroup's own, which budgets select on
    generation: int = 0
    priority: int = 0
    min_nodes: int = 0
    hourly_price: float | None = None
    unschedulable: bool = False
    node: NodeSettings = NodeSettings()
    scale_up: ScaleUp = ScaleUp()
    scale_down: ScaleDown = ScaleDown()
    replace: Replace = Replace()
    schedules: tuple[Schedule, ...] = ()
    paused: Literal["", "all", "scale-down"] = ""
    uid: str = ""
    invalid: bool = False  # its spec is, and the rest only stands in for it
    deleting: bool = False  # with deletionPolicy Delete: drain it, then delete its cloud group


class NodeBudget(Struct, frozen=True):
    name: str
    selector: Selector = ()
    max_hourly_cost: float | None = None
    resources: Resources = {}
