"""An assessment, with all that a reader must know before trusting it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import to_builtins

from stepwell.core.assessment.assess import assess
from stepwell.core.assessment.values import Assessed
from stepwell.core.model.prices import caveat
from stepwell.core.model.resources import CPU, MEMORY
from stepwell.core.model.selectors import OS
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.text import count, some
from stepwell.core.reporting.idle import HOURS_A_MONTH
from stepwell.offline.cluster import Loaded
from stepwell.offline.errors import BadInput
from stepwell.offline.survey import LeftOut, Survey, for_assessment, survey, templates_of
from stepwell.pages.numbers import whole

DUMP = (
    "kubectl get -A -o json nodes,pods,ds,pdb,pv,pvc,sc,csinodes,priorityclasses,ns > cluster.json"
)


class Findings(NamedTuple):
    assessed: Assessed
    unpriced: list[LeftOut]
    skipped: list[LeftOut]
    notes: list[str]  # particular to this cluster
    assumptions: list[str]

    def headline(self) -> str:
        figures = self.assessed.assessment
        now, saving = figures.now.hourly_cost * HOURS_A_MONTH, figures.monthly_saving
        nodes, unpriced = figures.now.nodes, len(self.unpriced)
        priced = f", on the {nodes} of {nodes + unpriced} nodes that have a price"
        scope = priced if unpriced else ""
        if round(saving) == 0:
            return f"Stepwell would leave the bill at {whole(now)} USD a month{scope}"
        if saving < 0:
            change = f"from {whole(now)} to {whole(now - saving)}"
            return f"Stepwell would raise the bill {change} USD a month{scope}"
        part = f"{whole(saving)} of {whole(now)}"
        return f"Stepwell would save {part} USD a month ({saving / now:.0%}){scope}"

    def about_spot(self) -> str:
        figures = self.assessed.assessment
        if not (moved := figures.after.pods_moved_to_spot):
            return ""
        packing = figures.monthly_saving_without_spot
        rest = figures.monthly_saving - packing
        return (
            f"Of that, {whole(packing)} is from packing, and {whole(rest)} "
            f"from moving {count(moved, 'pod')} to spot machines, which can be taken back."
        )

    def to_json(self) -> dict[str, Any]:
        rest = {name: value for name, value in self._asdict().items() if name != "assessed"}
        return {**to_builtins(self.assessed.assessment), **to_builtins(rest)}


def check_dump(snapshot: Snapshot) -> list[str]:
    """Refuses a dump that would pass for an empty cluster. Returns what else it may lack."""
    if not snapshot.nodes:
        raise BadInput(f"the input has no Node; add the nodes and their pods:\n  {DUMP}")
    namespaces = {pod.shape.namespace for node in snapshot.nodes for pod in node.pods}
    if not namespaces:
        raise BadInput(f"the input has no pod that is on one of its nodes; add them:\n  {DUMP}")
    doubts = []
    if len(namespaces) == 1:
        doubts.append(
            f"every pod of the input is in the namespace {min(namespaces)}; "
            "if kubectl ran without -A, the saving is overstated"
        )
    if not snapshot.disruption_budgets:
        doubts.append("the input has no PodDisruptionBudget; if the cluster has some, add `pdb`")
    return doubts


def find(loaded: Loaded, now: float, tell: Callable[[float], None]) -> Findings:
    """`tell` is called with the share of the work that is done."""
    found = survey(loaded.snapshot, loaded.memory)
    if len(found.unpriced) + len(found.skipped) == len(found.snapshot.nodes):
        raise BadInput("; ".join(["there is no node with a known price", *found.notes()]))
    assessed = assess(for_assessment(found), found.memory, now, tell)
    notes = [*loaded.notes, *found.notes(), *_about_the_input(found), *_about_the_result(assessed)]
    return Findings(assessed, found.unpriced, found.skipped, notes, list(_assumptions(found)))


def _about_the_input(found: Survey) -> Iterator[str]:
    left_out = {each.node for each in (*found.unpriced, *found.skipped)}
    nodes = [node for node in found.snapshot.nodes if node.name not in left_out]
    pods = [pod for node in nodes for pod in node.workloads]
    if free := [p for p in pods if not (CPU in p.shape.requests or MEMORY in p.shape.requests)]:
        workloads = some(sorted({pod.workload for pod in free}))
        yield (
            f"{len(free)} of {count(len(pods), 'pod')} request no CPU or memory, and are packed "
            f"as if they used none, which overstates the saving: {workloads}"
        )
    if unready := [node.name for node in nodes if not node.ready]:
        yield f"not Ready, and so repaired or, if they are many, left alone: {some(unready)}"
    if windows := [n.name for n in nodes if n.labels.get(OS) == "windows"]:
        yield f"the bundled prices leave out Windows licences: {some(windows)}"


def _about_the_result(assessed: Assessed) -> Iterator[str]:
    now, after = assessed.assessment.now, assessed.assessment.after
    if seated := now.pending_pods - after.pending_pods:
        yield f"the bill after includes room for {count(seated, 'pending pod')}"
    if after.pending_pods:
        yield (
            f"no group can take {count(after.pending_pods, 'pending pod')}, of "
            f"{some(assessed.left_waiting)}; `stepwell plan` says why"
        )
    if not assessed.is_at_rest:
        yield "the fleet was still changing when the search ended, so it may save more"


def _assumptions(found: Survey) -> Iterator[str]:
    yield "Pods need what they request. What they really use is not read."
    yield (
        f"The pods stay as they are for a month of {HOURS_A_MONTH} hours. "
        "Peaks, and the hours that the moves take, are left out."
    )
    yield from _about_prices(found.snapshot)
    yield "Disks, traffic, control planes and what is in no group are on neither side."
    yield "A pod stays on its CPU architecture, unless it selects others."
    yield "The cloud has every machine that is asked for."
    if found.inferred:
        yield (
            f"The Nodes' labels gave these groups: {some(found.inferred, 10)}. Each has default "
            "settings, no minimum, and the types and zones of its present nodes. They rank "
            "reserved, spot, then on-demand. NodeGroups in the input take their place."
        )


def _about_prices(snapshot: Snapshot) -> Iterator[str]:
    groups = defaultdict(list)
    for name, template in templates_of(snapshot).items():
        if price := template.price:
            plainly = "spec.hourlyPrice" if price.source == "spec" else "the cloud's list price"
            groups[caveat(price.source, price.region) or plainly].append(name)
    for what, names in groups.items():
        yield f"The price of {some(names, 10)} is {what}."
    yield "Savings plans, commitments and other discounts count only where hourlyPrice has them."
