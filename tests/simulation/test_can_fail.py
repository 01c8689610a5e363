"""The simulation finds each of these faults, put into Stepwell on purpose. `-s` shows the seeds."""

import dataclasses
import math
from contextlib import suppress

import pytest
from msgspec.structs import replace

from stepwell.controller import (
    cloud_reads,
    cloud_writes,
    events,
    live_checks,
    node_groups,
    statuses,
)
from stepwell.core import decide
from stepwell.core.actions import nodes
from stepwell.core.disruption import (
    availability,
    drain,
    lifecycle,
    limits,
    protections,
    surge,
    trades,
)
from stepwell.core.model import provider_ids
from stepwell.core.model.causes import blockers
from stepwell.core.model.memory import GroupMemory
from stepwell.core.model.nodes import Hold
from stepwell.core.model.plan import Launch
from stepwell.core.model.snapshot import Answer
from stepwell.core.provisioning import budgets, offerings, refusals, scale_up
from stepwell.core.replacement import run as replacement
from stepwell.core.state import boots, fleet, listings, machines, orders, overdue
from stepwell.manifests import patches
from stepwell.manifests.kinds import Kind
from stepwell_providers.contract import RetryLater
from stepwell_providers.values import Failure, FailureCause, Observation, Receipt
from tests.simulation.facts import Violation
from tests.simulation.objects import node_group, workload
from tests.simulation.stage import SPOT, group, scale, sell_out, start
from tests.simulation.storm import Storm
from tests.simulation.test_surge import to_be_moved, wait_for_a_surge
from tests.simulation.test_trades import in_trade, three_for_one

IS_OPEN = offerings.Offerings.is_open


def wrap(patch, owner, name, wrapper):
    """The wrapper gets the original, and then the call's arguments."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **named: wrapper(original, *args, **named))


def forget_unfilled_capacity(patch):
    patch.setattr(orders, "awaited", lambda *_: 0)


def take_an_unreadable_group_for_an_empty_one(patch):
    def record(record, self, link, result):
        empty = Observation(0, 0, 100, ())
        return record(self, link, result if isinstance(result, Observation) else empty)

    wrap(patch, cloud_reads.CloudReads, "record", record)


def count_displaced_pods_twice(patch):
    wrap(patch, decide, "displaced_pods", lambda displaced, *args: displaced(*args) * 2)


def ignore_the_maximum(patch):
    patch.setattr(offerings.Offerings, "available", lambda *_: 100)
    patch.setattr(cloud_writes, "_allows", lambda *_: True)


def buy_though_the_status_was_not_stored(patch):
    def start(start, self, plan, recorded, *rest):
        return start(self, plan, set(plan.cloud), *rest)

    wrap(patch, cloud_writes.CloudWrites, "start", start)


def overlap_changes(patch):
    def start(start, self, *args):
        next_at = start(self, *args)
        for link in self._clouds.links.values():
            link.changing = False
        return next_at

    wrap(patch, cloud_writes.CloudWrites, "start", start)


def retry_a_timeout_at_once(patch):
    def carry_out(carry_out, self, link, group, change):
        with suppress(RetryLater):
            return carry_out(self, link, group, change)
        again = replace(change, repeat=True) if isinstance(change, Launch) else change
        return carry_out(self, link, group, again)

    wrap(patch, cloud_writes.CloudWrites, "_carry_out", carry_out)


def take_a_timeout_for_a_refusal(patch):
    def carry_out(carry_out, self, link, group, change):
        try:
            return carry_out(self, link, group, change)
        except RetryLater as error:
            if not isinstance(change, Launch):
                raise
            failure = Failure(FailureCause.UNKNOWN, str(error), 0)
            return Answer(change.order.token, Receipt(0, (failure,)))

    wrap(patch, cloud_writes.CloudWrites, "_carry_out", carry_out)


def never_fall_back(patch):
    def is_open(self, offering):
        return offering.state is self.all[0].state and IS_OPEN(self, offering)

    patch.setattr(offerings.Offerings, "is_open", is_open)


def wait_for_every_group_to_be_read(patch):
    patch.setattr(fleet, "LOADING_GRACE", math.inf)


def wait_for_a_silent_group_for_ever(patch):
    def follow(follow, group, *args):
        patient = replace(group.scale_up, provision_timeout=10**9)
        return follow(replace(group, scale_up=patient), *args)

    wrap(patch, orders, "follow", follow)


def never_withdraw(patch):
    patch.setattr(orders, "withdrawable", lambda *_: 0)


def keep_a_request_after_its_machines_came(patch):
    def follow(follow, group, view, before, now):
        memory, failures = follow(group, view, before, now)
        return replace(memory, unfilled=memory.unfilled or before.unfilled), failures

    wrap(patch, orders, "follow", follow)


def keep_machines_that_never_join(patch):
    patch.setattr(decide, "dispose_of_unwanted", lambda *_: None)


def trip_over_a_termination(patch):
    patch.setattr(live_checks.TerminationCheck, "cleared", lambda *_: {}["nodeName"])


def ignore_the_minimum(patch):
    patch.setattr(limits.Limits, "above_minimum", lambda _, state: len(state.machines))


def buy_nothing_for_the_minimum(patch):
    patch.setattr(scale_up, "grow", lambda *_: None)


def skip_the_quiet_period(patch):
    patch.setattr(drain, "QUIET_PERIOD", 1)


def stay_in_load_balancers(patch):
    patch.setattr(nodes, "NO_LOAD_BALANCERS_LABEL", "example.com/unheeded")


def terminate_without_waiting_for_pods(patch):
    patch.setattr("stepwell.core.model.nodes.Node.is_vacated", True)
    patch.setattr(live_checks.TerminationCheck, "cleared", lambda self, machines, _: list(machines))


def evict_anything(patch):
    patch.setattr(protections.Protections, "_why_it_cannot_move", lambda *_: None)


def drop_the_taints_of_others(patch):
    def node_patch(node_patch, change):
        return node_patch(replace(change, node=replace(change.node, taints=())))

    wrap(patch, patches, "node_patch", node_patch)


def undo_a_users_cordon(patch):
    def change_to(change_to, node, marks, labels, unschedulable):
        change = change_to(node, marks, labels, unschedulable)
        return change and replace(change, cordoned=unschedulable)

    wrap(patch, nodes, "change_to", change_to)


def ignore_the_brakes(patch):
    patch.setattr(limits.Limits, "paused_because", lambda *_: None)


def drain_all_at_once(patch):
    patch.setattr(limits.Limits, "drains_allowed", lambda *_: 100)


def buy_while_paused(patch):
    def read_group(read_group, self, group, *rest):
        return read_group(self, replace(group, paused=group.paused and "scale-down"), *rest)

    wrap(patch, fleet.Fleet, "_read_group", read_group)


def keep_empty_nodes(patch):
    def blocker(blocker, self, node):
        return blocker(self, node) if node.workloads else blockers.NodeOptedOut()

    wrap(patch, limits.Limits, "protection", blocker)


def ignore_the_schedulers_refusals(patch):
    patch.setattr(refusals, "apply", lambda *_: ())


def write_the_time_into_each_status(patch, step=1):
    def store(store, self, groups, plan, memory, now):
        reports = {name: replace(r, hourly_cost=now // step) for name, r in plan.groups.items()}
        return store(self, groups, replace(plan, groups=reports), memory, now)

    wrap(patch, statuses.Statuses, "store", store)


def repeat_events_at_each_pass(patch):
    def post(post, self, *args):
        post(events.Events(self._context, ""), *args)

    wrap(patch, events.Events, "post", post)


def trade_at_no_saving(patch):
    patch.setattr(trades, "LEAST_SAVING", 0)


def write_a_rough_time_into_each_status(patch):
    write_the_time_into_each_status(patch, step=600)


def evict_before_the_replacement_is_ready(patch):
    patch.setattr(drain, "try_reschedule", lambda *_, **__: None)
    patch.setattr(trades.OpenTrade, "is_ready", True)


def trust_a_failed_group_at_once(patch):
    def offering(offering, *args):
        return dataclasses.replace(offering(*args), last_failure=None)

    wrap(patch, offerings.Offerings, "_offering", offering)


def forget_everything_at_a_restart(patch):
    patch.setattr(node_groups, "read_memory", lambda _: GroupMemory())


def hold_past_the_deadline(patch):
    patch.setattr(Hold, "deadline", lambda *_: math.inf)


def never_lift_a_drain(patch):
    patch.setattr(lifecycle.Lifecycle, "undo", lambda *_, **__: None)


def evict_a_workload_all_at_once(patch):
    patch.setattr(availability, "SHARE_AT_A_TIME", 1)


def forget_evictions_between_passes(patch):
    patch.setattr(availability.Availability, "_settle", lambda *_: [])


def evict_the_last_ready_replica(patch):
    patch.setattr(availability.Availability, "_has_ready_sibling", lambda *_: True)


def evict_jobs(patch):
    def of_pods(of_pods, self, node, policy):
        return of_pods(self, node, replace(policy, jobs="Evict"))

    wrap(patch, protections.Protections, "of_pods", of_pods)


def overlook_local_volumes(patch):
    patch.setattr(fleet, "claims_by_node", lambda *_: {})


def go_on_with_part_of_a_trade(patch):
    def flaw(flaw, self):
        found = flaw(self)
        return None if isinstance(found, blockers.TradeNotWhole) else found

    wrap(patch, trades.OpenTrade, "flaw", flaw)


def pair_by_the_whole_provider_id(patch):
    patch.setattr(provider_ids, "_is_of", lambda node, m: node.provider_id == m.provider_id)


def overlook_nodes_with_no_provider_id(patch):
    patch.setattr(provider_ids.NodeIndex, "strangers", lambda *_: [])


def believe_every_listing(patch):
    patch.setattr(listings, "cross_check", lambda *_: None)


def forget_that_a_node_has_started(patch):
    patch.setattr(boots, "remember_starts", lambda *_: None)
    patch.setattr(machines, "_was_ready", lambda *_: False)


def charge_no_zone_for_a_machine_that_never_joins(patch):
    def never_joined(never_joined, *args):
        return [dataclasses.replace(failure, zone="") for failure in never_joined(*args)]

    wrap(patch, boots, "_never_joined", never_joined)


def withdraw_a_surge(patch):
    def withdrawable(withdrawable, seen, memory):
        return withdrawable(dataclasses.replace(seen, updating=False), memory)

    wrap(patch, orders, "withdrawable", withdrawable)


def ignore_budgets(patch):
    patch.setattr(budgets, "_use", lambda *_: 0)


def repair_in_an_outage(patch):
    patch.setattr(limits.Limits, "repair_brake", lambda *_: None)


def repair_at_once(patch):
    def judge(judge, *args, skip_waits):
        judge(*args, skip_waits=True)

    wrap(patch, overdue, "judge", judge)


def replace_nothing(patch):
    patch.setattr(replacement.Replacement, "_replace", lambda *_: None)


def ignore_blackouts(patch):
    patch.setattr(fleet, "blackout_of", lambda *_: (None, math.inf))


def evict_a_surging_pod_at_once(patch):
    patch.setattr(surge.Surges, "is_whole", lambda *_: True)


def forget_to_surge(patch):
    patch.setattr(surge.Surges, "applies_to", lambda *_: False)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("fault", "invariant", "words"),  # the words tell one invariant's checks apart
    [
        (forget_unfilled_capacity, 1, "vacant"),
        (take_an_unreadable_group_for_an_empty_one, 1, "vacant"),
        (count_displaced_pods_twice, 1, "vacant"),
        (ignore_the_maximum, 1, "past its maximum"),
        (buy_though_the_status_was_not_stored, 2, "not in its status"),
        (overlap_changes, 2, "two changes"),
        (retry_a_timeout_at_once, 2, "not read after a timeout"),
        (take_a_timeout_for_a_refusal, 2, "given up before a read"),
        (never_fall_back, 5, "could take it"),
        (wait_for_every_group_to_be_read, 5, "could take it"),
        (wait_for_a_silent_group_for_ever, 6, "does not expire"),
        (never_withdraw, 6, "does not expire"),
        (keep_a_request_after_its_machines_came, 6, "has a request open"),
        (keep_machines_that_never_join, 6, "never joined"),
        (replace_nothing, 6, "nothing says why"),
        (trip_over_a_termination, 7, "hid"),
        (ignore_the_minimum, 8, "within its group's minimum"),
        (buy_nothing_for_the_minimum, 8, "under its minimum"),
        (skip_the_quiet_period, 9, "quiet period"),
        (stay_in_load_balancers, 9, "load balancers"),
        (terminate_without_waiting_for_pods, 9, "terminated under"),
        (evict_anything, 10, ""),
        (drop_the_taints_of_others, 10, "another's taint"),
        (undo_a_users_cordon, 10, "cordon"),
        (forget_to_surge, 10, "without a surge"),
        (repair_in_an_outage, 11, "in an outage"),
        (ignore_blackouts, 11, "in a blackout"),
        (ignore_the_brakes, 11, "removed while"),
        (drain_all_at_once, 11, "drain at once"),
        (buy_while_paused, 11, "buys while"),
        (repair_at_once, 13, "is not Unhealthy"),
        (keep_empty_nodes, 13, "are empty"),
        (ignore_the_schedulers_refusals, 13, "are empty"),
        (write_the_time_into_each_status, 14, "still causes writes"),
        (repeat_events_at_each_pass, 14, "still causes writes"),
        (trade_at_no_saving, 14, "still causes writes"),
        (write_a_rough_time_into_each_status, 14, "still causes writes"),
        (evict_before_the_replacement_is_ready, 15, "no ready node"),
        (forget_everything_at_a_restart, 17, "a restart at rest"),
        (hold_past_the_deadline, 19, "still held"),
        (never_lift_a_drain, 19, "is left with"),
        (evict_a_workload_all_at_once, 20, "at a time"),
        (forget_evictions_between_passes, 20, "at a time"),
        (evict_a_surging_pod_at_once, 20, "no Ready successor"),
        (evict_jobs, 21, "has not finished"),
        (overlook_local_volumes, 21, "local volume"),
        (pair_by_the_whole_provider_id, 23, "though it has a node"),
        (overlook_nodes_with_no_provider_id, 23, "though it has a node"),
        (believe_every_listing, 23, "a purchase lowers"),
        (believe_every_listing, 1, "vacant"),
        (forget_that_a_node_has_started, 23, "has served pods"),
        (charge_no_zone_for_a_machine_that_never_joins, 24, "do not join"),
        (withdraw_a_surge, 25, "while it rolls"),
        (ignore_budgets, "budget", "passes the cap"),
    ],
)
def test_a_broken_invariant_is_caught(fault, invariant, words, monkeypatch):
    fault(monkeypatch)
    for seed in range(300):
        try:
            Storm(seed).play()
        except Violation as violation:
            if violation.invariant == invariant and words in str(violation):
                print(f"{fault.__name__}: seed {seed}: {violation}")
                monkeypatch.undo()
                Storm(seed).play()  # the same seed passes without the fault
                return
    pytest.fail("no seed caught it")


def test_a_move_back_that_skips_its_probe_is_caught(monkeypatch):
    """Few storms bring a wave of several nodes to a group that has just failed, so it is staged."""

    def move_back_to_a_sold_out_group():
        in_one_wave = {"maxUnavailable": "100%"}
        run = start(SPOT, node_group("on-demand", priority=1, hourlyPrice=1, scaleDown=in_one_wave))
        sell_out(run, "spot")
        scale(run, workload("web", 3000), 4, then_wait=600)

    move_back_to_a_sold_out_group()
    trust_a_failed_group_at_once(monkeypatch)
    with pytest.raises(Violation, match="not probed first"):
        move_back_to_a_sold_out_group()


def test_a_trade_that_goes_on_without_one_of_its_nodes_is_caught(monkeypatch):
    """Few storms strike a node while its trade waits, so it is staged."""

    def lose_a_node_of_a_merge():
        run, _ = three_for_one()
        while not in_trade(run):
            run.wait(1)
        run.world.cloud.interrupt(group(run, "small").live[0], notice=120)
        run.wait(200)

    lose_a_node_of_a_merge()
    go_on_with_part_of_a_trade(monkeypatch)
    with pytest.raises(Violation, match="goes on without"):
        lose_a_node_of_a_merge()


def test_an_eviction_of_the_last_ready_replica_is_caught(monkeypatch):
    """Few storms leave just one Ready replica on a node that could go, so it is staged."""

    def scale_up_beside_a_node_that_could_go():
        run, web = (
            start(SPOT, node_group("on-demand", priority=1, hourlyPrice=1)),
            workload("web", 3000),
        )
        sell_out(run, "spot")
        scale(run, web, 1, then_wait=50)
        group(run, "spot").sold_out, web.warm_up = frozenset(), 10_000
        scale(run, web, 2, then_wait=600)

    scale_up_beside_a_node_that_could_go()
    evict_the_last_ready_replica(monkeypatch)
    with pytest.raises(Violation, match="last Ready"):
        scale_up_beside_a_node_that_could_go()


def test_a_pod_that_is_left_out_of_its_replica_set_is_caught(monkeypatch):
    """Few storms end a drain in the middle of a surge for good, so it is staged."""

    def stop_replacing_midway():
        run, web = to_be_moved()
        web.warm_up = 100
        wait_for_a_surge(run)
        run.world.api.patch(Kind.NODE_GROUP, "main", {"spec": {"replace": None}})
        run.come_to_rest()

    stop_replacing_midway()
    monkeypatch.setattr(decide, "left_detached", lambda *_: [])
    with pytest.raises(Violation, match="left out of their ReplicaSets"):
        stop_replacing_midway()
