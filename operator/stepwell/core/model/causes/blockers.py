"""Why a node is not taken away, or not yet. Each reads as a sentence about the node."""

import math

from stepwell.core.model.causes.base import Cause
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.pods import Pod
from stepwell.core.model.text import clock_time, count, duration


class Blocker(Cause, frozen=True):
    @property
    def until(self) -> float:
        """When it lapses by itself, if that is known."""
        return math.inf

    @property
    def is_finishing(self) -> bool:
        """Whether it is a pod that will come to an end of its own."""
        return False

    @property
    def is_routine(self) -> bool:
        """Whether it passes in the ordinary course of things, so that nobody need look into it."""
        return False


class _Routine(Blocker, frozen=True):
    @property
    def is_routine(self) -> bool:
        return True


class _UnmovablePod(Blocker, frozen=True):
    pod: Pod

    @property
    def is_finishing(self) -> bool:
        return self.pod.runs_to_completion


# Something on the node must not be lost.


class NodeOptedOut(Blocker, frozen=True):
    text = "it is marked do-not-disrupt"


class HoldsLocalVolume(Blocker, frozen=True):
    claims: tuple[str, ...]

    def __str__(self) -> str:
        claims = ", ".join(self.claims)
        return f"it holds a local volume; to give up the data, delete the claim {claims}"


class Unwritable(Blocker, frozen=True):
    text = "the API server refuses changes to it, so it cannot be tainted"


class PodOptedOut(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} is marked do-not-disrupt"


class PodOptedOutForNow(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} is marked do-not-disrupt for now"

    @property
    def until(self) -> float:
        return self.pod.do_not_disrupt_until


class PodOptedOutUntilDone(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} may go only once it has completed (safe-to-evict)"

    @property
    def is_finishing(self) -> bool:
        return True


class PodRunsToCompletion(_UnmovablePod, frozen=True):
    text = "{pod.full_name} runs to completion, and has not finished"


class PodHasNoController(_UnmovablePod, frozen=True):
    text = "{pod.full_name} has no controller to recreate it"


class PodKeepsData(_UnmovablePod, frozen=True):
    text = "{pod.full_name} keeps data on the node"


class PodInGang(_UnmovablePod, frozen=True):
    text = "{pod.full_name} is part of the running gang {pod.shape.gang}"


class PodUnjudgeable(_UnmovablePod, frozen=True):
    text = "{pod.full_name} may not fit anywhere else: {pod.shape.unjudgeable}"


class LastOwnReplica(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} is Stepwell's last replica"


class CannotSurge(Blocker, frozen=True):
    pod: Pod
    why: str
    text = "{pod.full_name} asks to surge and cannot: {why}"


# A workload cannot spare a pod now.


class SurgeNeedsWholeWorkload(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} surges only while every replica of {pod.workload} is Ready"


class SurgeBeingUndone(_Routine, frozen=True):
    pod: Pod
    text = "{pod.full_name} is being put back in its ReplicaSet"


class LastReadyReplica(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} is the only Ready replica of {pod.workload}"


class TwoDisruptionBudgets(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} has two disruption budgets, so it cannot be evicted"


class NoDisruptionAllowed(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} has no disruption allowance"


class AllowanceInUse(NoDisruptionAllowed, frozen=True):
    text = (
        "{pod.full_name} has no disruption allowance until more of its pods are Ready, "
        "such as those that another drain has moved"
    )


class AllowanceTaken(_Routine, frozen=True):
    pod: Pod
    budget: str
    text = "{pod.full_name} must wait for the disruption budget {budget}: another drain has it"


# Its group, or the whole cluster, gives nothing back now.


class GroupInConflict(Blocker, frozen=True):
    conflict: Obstacle
    text = "its group {conflict}"


class GroupPaused(_Routine, frozen=True):
    text = "its group is paused"


class GroupUpdating(_Routine, frozen=True):
    text = "its group is being updated"


class GroupUnread(_Routine, frozen=True):
    text = "its group cannot be read from the cloud"


class CannotTerminate(Blocker, frozen=True):
    message: str
    text = "its group's machines cannot be terminated: {message}"


class ManyUnready(Blocker, frozen=True):
    unready: int
    nodes: int
    text = "{unready} of {nodes} nodes are not ready, so removals have stopped"


class ManyUnhealthy(Blocker, frozen=True):
    unhealthy: int
    nodes: int
    text = (
        "{unhealthy} of its group's {nodes} nodes are unhealthy, so no busy one is replaced: "
        "the signal may be false, or the fault wider"
    )


class TemplateDoesNotJoin(Blocker, frozen=True):
    text = "a machine of its group's present template did not become a Ready node"


class InBlackout(Blocker, frozen=True):
    ends_at: float
    time_zone: str

    @property
    def until(self) -> float:
        return self.ends_at

    @property
    def is_routine(self) -> bool:
        return self.ends_at < math.inf

    def __str__(self) -> str:
        return f"its group is in a blackout {self.ending}"

    @property
    def ending(self) -> str:
        if self.ends_at == math.inf:
            return "with no end in sight"
        return f"until {clock_time(self.ends_at, self.time_zone)}"


class PolicyNever(Blocker, frozen=True):
    text = "its group's policy is Never"


class PolicyEmpty(Blocker, frozen=True):
    text = "it has pods, and its group's policy is Empty"


class AtMinimum(Blocker, frozen=True):
    nodes: int
    text = "its group is at its minimum of {nodes}"


# It is needed, or in no state to be judged.


class Starting(Blocker, frozen=True):
    text = "it is still starting"


class UnreadyWithPods(Blocker, frozen=True):
    text = "it is not ready, and still has pods"


class CoolingDown(Blocker, frozen=True):
    failed_surges: int = 0

    def __str__(self) -> str:
        if not self.failed_surges:
            return "its last drain was abandoned a short while ago"
        tries = count(self.failed_surges, "surge")
        return (
            f"no successor turned Ready in {tries}, and each failure doubles the wait to try again"
        )


class TakesWaitingPods(_Routine, frozen=True):
    text = "waiting pods are planned on it"


class TakesMovingPods(_Routine, frozen=True):
    text = "it takes the pods of nodes that are going"


class TakesPreemptingPod(_Routine, frozen=True):
    pod: Pod
    text = "{pod.full_name} is about to be placed on it"


class Booked(_Routine, frozen=True):
    request: str
    text = "its room is booked for the ProvisioningRequest {request}"


class Headroom(Blocker, frozen=True):
    text = "it is its group's headroom"


class PodFitsNowhere(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} fits on no other node"


class RoomIsClaimed(Blocker, frozen=True):
    text = "the room for its pods is kept for nodes that go before it"


class NotExamined(_Routine, frozen=True):
    text = "it was not examined in this pass"


# It is to go, and waits.


class SavingNotEarned(Blocker, frozen=True):
    saving: float | None
    evictions: int
    wait: float  # in all, whatever part of it is over
    climbs: bool  # to a higher tier, for which the wait is counted from the node's creation

    def __str__(self) -> str:
        saved = f"${round(self.saving, 4):g} an hour" if self.saving else "little"
        until = "it is {} old" if self.climbs else "its pods have stayed much the same for {}"
        return (
            f"giving it back saves {saved} for {count(self.evictions, 'eviction')}, "
            f"so it waits until {until.format(duration(self.wait))}"
        )


class Unneeded(Blocker, frozen=True):
    wait: float

    def __str__(self) -> str:
        return f"it is unneeded, and goes in {duration(self.wait)}"


class ReplacedSoon(Blocker, frozen=True):
    wait: float

    def __str__(self) -> str:
        return f"a cheaper set of nodes replaces it in {duration(self.wait)}"


class AwaitsProbe(_Routine, frozen=True):
    group: str
    text = "{group} is being probed with one node"


class AwaitsPurchase(_Routine, frozen=True):
    groups: tuple[str, ...]

    def __str__(self) -> str:
        return f"it waits for its replacement from {', '.join(self.groups)}"


class AwaitsUpcomingNode(_Routine, frozen=True):
    text = "it waits for a node that is on its way"


class ReplacementNotReady(Blocker, frozen=True):
    text = "its replacement is not ready yet"


class AwaitsTurn(Blocker, frozen=True):
    text = "it waits its turn to be drained"


class UnneededAndAwaitsTurn(_Routine, frozen=True):
    text = "it waits its turn to be drained (maxUnavailable)"


class AwaitsZone(_Routine, frozen=True):
    zone: str
    text = "the nodes in {zone} go first"


# These say that the node has been chosen to go, and what comes first.
AWAITING = (AwaitsProbe, AwaitsPurchase, AwaitsUpcomingNode, UnneededAndAwaitsTurn, AwaitsZone)


# It is unhealthy, old or drifted.


class AwaitsRepair(Blocker, frozen=True):
    cause: Blocker  # what keeps it meanwhile
    condition: str
    wait: float

    def __str__(self) -> str:
        due = f"it is due for repair in {duration(self.wait)}"
        return f"{self.cause}; it is unhealthy ({self.condition}), and unless it recovers {due}"


class Overdue(Blocker, frozen=True):
    """It should be replaced by now."""

    complaint: str  # such as "past its maxAge"
    cause: Blocker

    def __str__(self) -> str:
        return f"it is {self.complaint}, {'and' if self.cause.is_routine else 'but'} {self.cause}"


class NoRoomForPod(Blocker, frozen=True):
    pod: Pod
    group: str
    obstacle: Obstacle

    def __str__(self) -> str:
        said = f"{self.group}: {self.obstacle.without_countdown()}"
        return f"{self.pod.full_name} fits on no other node, and none can be bought ({said})"


class NoNodeForGroup(Blocker, frozen=True):
    obstacle: Obstacle

    def __str__(self) -> str:
        said = self.obstacle.without_countdown()
        return f"its group may not shrink, and cannot buy another node first ({said})"


class FailedBefore(Blocker, frozen=True):
    text = "its pods turned out not to fit on its replacement, and nothing has changed since"


# Its drain is undone.


class NeededAfterAll(Blocker, frozen=True):
    text = "pods need it after all"


class NoLongerOverdue(Blocker, frozen=True):
    text = "it no longer needs replacing"


class GroupNoLongerDeleting(Blocker, frozen=True):
    text = "its group is no longer to be deleted"


class PodsHaveNowhereToGo(Blocker, frozen=True):
    text = "its pods have nowhere to go"


class ReplacementDidNotCome(Blocker, frozen=True):
    text = "its replacement did not come"


class TradeNotWhole(Blocker, frozen=True):
    node: str
    text = "{node} is no longer part of its trade"


class TradeCalledOff(Blocker, frozen=True):
    node: str
    cause: Blocker
    text = "its trade is called off for {node}: {cause}"


class TradeNoLongerPays(Blocker, frozen=True):
    text = "its trade no longer saves 5%"


class PodNoLongerFits(Blocker, frozen=True):
    pod: Pod
    text = "{pod.full_name} no longer fits elsewhere"


class DrainStuck(Blocker, frozen=True):
    pod: Pod | None

    def __str__(self) -> str:
        if self.pod is None:
            return "its drain was stuck"
        state = "is still terminating" if self.pod.terminating else "could not be evicted"
        if self.pod.is_detached and not self.pod.terminating:
            state = "got no Ready successor, or could not be evicted"
        return f"its drain was stuck on {self.pod.full_name}, which {state}"
