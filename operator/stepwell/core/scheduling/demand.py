"""The pods that need a node, in classes of one shape."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import attrgetter

from stepwell.core.model.causes import obstacles
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.scheduling.ledger import Ledger


@dataclass(slots=True, eq=False)
class Demand:
    shape: Shape
    pods: list[Pod]  # oldest first; the oldest get room first
    ledger: Ledger
    placed_before: int  # pods of this shape that the ledger held already
    obstacle: Obstacle | None = None  # why no group can help
    group_obstacles: dict[str, Obstacle] = field(default_factory=dict)  # why a group cannot help
    # It has fewer pods than were promised room, and the rest may have been bound a moment ago.
    has_unseen_pods: bool = False

    def unplaced(self) -> int:
        """How many of its pods the ledger has no place for, as it stands now."""
        return len(self.pods) - self.ledger.placed[self.shape.key] + self.placed_before

    def without_its_unplaced(self) -> "Demand":
        return replace(self, pods=self.pods[: len(self.pods) - self.unplaced()])

    def waiting_since(self) -> float:
        """When the oldest of its unplaced pods was made."""
        return self.pods[-max(1, self.unplaced())].created


def classes(pods: Iterable[Pod], ledger: Ledger) -> list[Demand]:
    """The most important and the hardest to place come first."""
    alike: dict[str, list[Pod]] = {}
    for pod in pods:
        alike.setdefault(pod.shape.key, []).append(pod)
    demands = []
    for key, alike_pods in alike.items():
        alike_pods.sort(key=attrgetter("created", "uid"))
        shape = alike_pods[0].shape
        obstacle = obstacles.Unjudgeable(shape.unjudgeable) if shape.unjudgeable else None
        demands.append(Demand(shape, alike_pods, ledger, ledger.placed[key], obstacle))
    return sorted(demands, key=lambda demand: _precedence(demand.shape))


def _precedence(shape: Shape) -> tuple[int, bool, bool, float, str]:
    choosy = bool(shape.placement.nodes or shape.placement.volumes)
    return -shape.priority, not shape.wants_accelerator, not choosy, -shape.bulk, shape.key


def count_unplaced(demands: Iterable[Demand]) -> int:
    return sum(demand.unplaced() for demand in demands)
