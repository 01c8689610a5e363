"""One pass: from what the cluster and the clouds look like, to what to do about it.

The stages share one fleet and one ledger, so their order here is their order of precedence:
pending pods have the first claim on room, then the drains under way, then overdue nodes, then
headroom, and only what is left can be consolidated.
"""

from msgspec.structs import replace

from stepwell.core.actions.cloud import change_clouds
from stepwell.core.actions.deletion_costs import deletion_costs
from stepwell.core.actions.nodes import reconcile_nodes
from stepwell.core.capacity_requests.verdicts import Verdicts, events_about
from stepwell.core.consolidation.run import Consolidated, Consolidation
from stepwell.core.disruption.drain import Drains
from stepwell.core.disruption.forced import begin_forced, displaced_pods, stored_notices
from stepwell.core.disruption.headroom import keep_headroom
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.surge import left_detached
from stepwell.core.disruption.trade_starter import TradeStarter
from stepwell.core.disruption.unwanted import dispose_of_unwanted
from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import Detach, Evict, Plan
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.provisioning import refusals, stranding, trend
from stepwell.core.provisioning.hold import HoldPass
from stepwell.core.provisioning.offerings import Offerings
from stepwell.core.provisioning.scale_up import ScaleUpPass
from stepwell.core.provisioning.valuation import Valuation
from stepwell.core.replacement.run import Replaced, Replacement
from stepwell.core.reporting import events, status
from stepwell.core.reporting.advice import advice_for
from stepwell.core.reporting.waiting_pods import explain
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.demand import classes
from stepwell.core.scheduling.opening import open_for_demand
from stepwell.core.state.fleet import Fleet
from stepwell.core.translation import translated

# After the API server has refused a toleration.
_NO_HELD_TRADE_FOR = 24 * 3600


def decide(snapshot: Snapshot, memory: Memory, now: float) -> tuple[Plan, Memory]:
    """The same arguments always give the same answer."""
    snapshot, memory = translated(snapshot, memory, now)
    options = snapshot.options

    # State, and the drains that nobody chose: their pods need nodes as pending ones do.
    fleet = Fleet(snapshot, memory, now)
    limits = Limits(snapshot, fleet)
    begin_forced(fleet, limits, snapshot.notices)
    displaced = displaced_pods(fleet)

    # Scheduling.
    builder = NodeInfoBuilder(snapshot, fleet)
    ledger, pending = open_for_demand(snapshot, builder)
    demands = classes([*pending, *displaced], ledger)

    # Provisioning.
    offerings = Offerings(snapshot, fleet, builder, ledger)
    unstored_refusals = refusals.apply(fleet, builder, ledger, demands, memory.refusals)
    history = trend.record(memory.demand, snapshot.nodes, pending, now)
    scale_up = ScaleUpPass(snapshot, fleet, ledger, offerings, history)
    unplaced, purchase_cursor = scale_up.run(demands, memory.purchase_cursor)
    buys_for_pods = any(info.assigned for info in ledger.planned_nodes())
    if buys_for_pods and options.hold and options.hold_purchases:
        stranding.flag_purchase(ledger)
    holding = HoldPass(snapshot, fleet, ledger, demands).run()
    explained = explain(fleet, ledger, offerings, demands, unplaced, snapshot.local_volumes)
    verdicts = Verdicts(snapshot, fleet, ledger, explained).of_all()

    # Disruption. Savings can wait a moment, so that pending pods never wait for them.
    dispose_of_unwanted(fleet, limits)
    drains = Drains(fleet, ledger, limits).advance()
    puts_search_off = buys_for_pods or bool(fleet.loading)
    if puts_search_off:
        fleet.timers.consolidate_at(now + 1)
    searches = options.consolidate and not puts_search_off
    starter = TradeStarter(fleet, ledger, offerings, limits)
    replaced = Replaced(memory.overdue, memory.setbacks)
    if searches:
        effort = options.effort.replacements
        replaced = Replacement(
            fleet, ledger, offerings, limits, starter, memory.setbacks, effort
        ).run()
    keep_headroom(fleet, ledger, offerings)
    consolidated = Consolidated([], memory.search)
    refused_at = now if snapshot.unholdable else memory.toleration_refused_at
    if searches:
        trusted = replace(options, hold=options.hold and now >= refused_at + _NO_HELD_TRADE_FOR)
        consolidated = Consolidation(
            fleet, ledger, offerings, limits, starter, trusted, memory.search
        ).run()

    # Actions.
    cloud_changes = change_clouds(fleet, ledger, explained.fallbacks())
    node_writes = reconcile_nodes(snapshot, fleet)
    ranks_pods = options.pod_deletion_cost and options.consolidate
    costs = list(deletion_costs(ledger, Valuation(offerings))) if ranks_pods else []
    ledger.commit()

    # Reporting.
    advice = advice_for(fleet, memory.advice)
    states = fleet.groups.values()
    plan = Plan(
        purchases=status.purchases(fleet, ledger),
        removals=status.removals(fleet),
        kept=status.kept(
            fleet, drains.kept + consolidated.kept, replaced.overdue if searches else {}
        ),
        unplaced=explained.unplaced_rows(),
        planned=explained.planned_rows(),
        displaced=displaced,
        events=[*events.of_pass(fleet, demands, explained), *events_about(verdicts)],
        requests=verdicts,
        groups=status.group_reports(fleet, explained, limits, replaced.overdue, advice, options),
        budgets=status.budget_reports(snapshot.budgets, fleet, explained),
        solver_failure=ledger.solver_failure,
        cloud=cloud_changes,
        writable={state.name: state.view.cloud_id for state in states if state.writable},
        loading={state.name for state in fleet.loading},
        stored_notices=stored_notices(fleet, snapshot.notices),
        node_changes=node_writes.changes,
        publishes=node_writes.publishes,
        holding=holding,
        evictions=[step for step in drains.steps if isinstance(step, Evict)],
        detachments=[step for step in drains.steps if isinstance(step, Detach)],
        reattachments=left_detached(snapshot, fleet),
        deletion_costs=costs,
        puts_search_off=puts_search_off,
        requeue_at=fleet.timers.next_pass,
        consolidate_at=fleet.timers.next_consolidation,
    )
    return plan, Memory(
        groups={state.name: state.memory for state in states},
        refusals=unstored_refusals,
        purchase_cursor=purchase_cursor,
        demand=history,
        search=consolidated.search,
        overdue=replaced.overdue,
        setbacks=replaced.setbacks,
        toleration_refused_at=refused_at,
        advice=advice,
        memo=fleet.memo,
    )
