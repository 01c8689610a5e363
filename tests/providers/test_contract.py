"""What every provider promises, on each cloud and each of its launch paths."""

from contextlib import suppress
from dataclasses import replace

import pytest

from stepwell_providers.contract import RetryLater, TellUser, Throttled
from stepwell_providers.values import CapacityType, FailureCause, Observation
from tests.providers.account import eventually, order

each_cloud = pytest.mark.parametrize("account", ["aws", "gcp"], indirect=True)
each_path = pytest.mark.parametrize("account", ["aws", "aws-async", "gcp"], indirect=True)


class LeaseLost(Exception):
    pass


def lose_lease(after=0):
    allowed = iter(range(after))

    def before_write():
        if next(allowed, None) is None:
            raise LeaseLost

    return before_write


def buying_action(account):
    group = account.adopt("probe")
    calls = account.calls_of(lambda: account.provider.launch(group, order(1)))
    return next(call.action for call in calls if call.buys)


@each_cloud
def test_a_description_predicts_the_real_node_and_changes_nothing(account):
    spec = account.spec(spot=True)
    assert account.writes_of(lambda: account.provider.describe(spec)) == []
    found = account.provider.describe(spec)
    account.fill(found.id, 1)
    (node,) = account.cloud.instances("web")
    assert (found.name, found.owned, found.capacity_type) == ("web", False, CapacityType.SPOT)
    assert (found.instance_types, found.zones) == ((account.small,), (node.zone,))
    assert found.labels.items() <= node.labels.items()
    for resource in ("cpu", "memory", "pods", "ephemeral-storage"):
        assert found.allocatable[resource] == pytest.approx(node.allocatable[resource], rel=0.1)
    assert found.price.hourly > 0


@each_path
@pytest.mark.parametrize("is_adopted", [True, False])
def test_every_step_of_a_trial_holds_and_leaves_nothing_behind(account, is_adopted):
    spec = account.spec() if is_adopted else account.to_create()
    before, trial = account.cloud.resources(), account.trial(spec)
    assert trial.why_not() == ""
    trial.prepare()
    actions = [call.action for call in account.calls_of(trial.launch) if call.write]
    trial.check_that_one_came()
    trial.withdraw()
    trial.terminate()
    trial.check_that_nothing_was_refused()
    trial.restore()
    assert actions == [actions[0]] * 2, "the cloud itself is asked twice"
    assert (account.cloud.resources(), account.cloud.instances()) == (before, [])
    assert account.writes_of(lambda: account.provider.release(spec)) == []


@each_cloud
def test_a_missing_or_forbidden_group_is_for_the_user_to_mend(account):
    spec = account.spec()
    account.cloud.set_fault("forbid")
    with pytest.raises(TellUser) as forbidden:
        account.provider.describe(spec)
    account.cloud.reset()
    with pytest.raises(TellUser, match="web") as missing:
        account.provider.describe(spec)
    assert (forbidden.value.reason, missing.value.reason) == ("Forbidden", "NotFound")


@each_path
def test_launched_machines_are_observed_as_they_are(account):
    seen = account.observe(account.adopt(machines=3, spot=True, maximum=7))
    assert (seen.desired, seen.minimum, seen.failures, seen.updating) == (3, 0, (), False)
    assert {(m.provider_id, m.zone) for m in seen.machines} == {
        (i.provider_id, i.zone) for i in account.cloud.instances("web")
    }
    assert {machine.capacity_type for machine in seen.machines} <= {CapacityType.SPOT, None}


@each_path
def test_an_order_repeated_by_any_process_buys_once(account):
    group, four = account.adopt(machines=1), order(4, base=1)
    for _ in range(2):
        assert account.provider.launch(group, four).accepted == 4
    account.restart()
    assert account.provider.launch(group, four).accepted == 4
    eventually(lambda: account.observe(group).live == 5)
    assert (account.cloud.desired("web"), account.cloud.launched("web")) == (5, 5)


@each_path
def test_a_partly_filled_order_repeated_buys_no_more_than_it_asked(account):
    group, five = account.adopt(), order(5)
    account.cloud.set_stock("web", 2)
    account.failures(group, account.provider.launch(group, five))
    account.cloud.set_stock("web", None)
    account.restart()
    account.provider.launch(group, five)
    assert account.observe(group).size <= 5


@each_path
@pytest.mark.parametrize("times", [1, None])
def test_a_lost_reply_does_not_buy_twice(account, times):
    action, group, three = buying_action(account), account.adopt(), order(3)
    account.cloud.set_fault("lose-reply", action=action, times=times)
    with suppress(RetryLater):
        account.provider.launch(group, three)
    account.cloud.set_fault(None)
    account.provider.launch(group, three)
    eventually(lambda: account.observe(group).live == 3)
    assert (account.cloud.desired("web"), account.cloud.launched("web")) == (3, 3)


@each_path
def test_a_stale_order_never_shrinks_a_group(account):
    group = account.adopt()
    account.observe(group)
    account.cloud.set_desired("web", 6)
    account.provider.launch(group, order(2))
    assert account.cloud.desired("web") >= 6
    assert account.cloud.removed_by_cloud == []


@each_path
def test_a_partial_fill_is_kept_and_the_rest_withdrawn(account):
    group = account.adopt(spot=True)
    account.cloud.set_stock("web", 3)
    failures = account.failures(group, account.provider.launch(group, order(10)))
    assert {failure.cause for failure in failures} == {FailureCause.SOLD_OUT}
    account.provider.withdraw(group)
    eventually(lambda: account.observe(group).desired == 3)
    assert (len(account.ids()), account.cloud.launched("web")) == (3, 3)
    assert account.cloud.removed_by_cloud == []
    assert account.writes_of(lambda: account.provider.withdraw(group)) == []


@each_path
@pytest.mark.parametrize(
    "cause", [FailureCause.QUOTA, FailureCause.NO_ADDRESSES, FailureCause.UNKNOWN]
)
def test_a_failure_names_its_cause_in_the_clouds_words(account, cause):
    group = account.adopt()
    account.cloud.set_stock("web", 0, cause=cause)
    failure = account.failures(group, account.provider.launch(group, order(1)))[0]
    assert failure.cause is cause
    assert failure.message


@each_path
def test_a_silent_request_stays_open_until_withdrawn(account):
    group = account.adopt(machines=1)
    account.cloud.set_silent("web")
    assert account.provider.launch(group, order(2, base=1)).accepted == 2
    seen = account.observe(group)
    assert (seen.desired, seen.live, seen.failures) == (3, 1, ())
    account.provider.withdraw(group)
    account.cloud.set_silent("web", False)
    eventually(lambda: account.observe(group).desired == 1)
    assert account.cloud.launched("web") == 1


@each_path
def test_a_withdrawal_keeps_a_machine_that_its_own_reads_leave_out(account):
    group = account.adopt()
    account.cloud.set_silent("web")
    account.cloud.set_desired("web", 2)
    account.cloud.lag("web", fresh=0, stale=100)
    account.cloud.set_stock("web", 1)
    account.cloud.set_silent("web", False)
    [machine] = eventually(account.ids)
    account.provider.withdraw(group, keep=[machine])
    assert (account.cloud.desired("web"), account.ids()) == (1, [machine])


@each_path
def test_a_withdrawal_cut_short_at_any_write_loses_nothing_and_can_be_finished(account):
    group = account.adopt(machines=2)
    busy = account.ids()
    account.cloud.set_silent("web")
    for writes in range(20):
        account.provider.launch(group, order(2, base=2))
        account.before_write = lose_lease(after=writes)
        try:
            account.provider.withdraw(group)
            break
        except LeaseLost:
            account.before_write = lambda: None
            account.provider.withdraw(group)
        finally:
            assert (account.ids(), account.cloud.desired("web")) == (busy, 2)
    assert 0 < writes < 19


@each_path
def test_termination_removes_the_named_machines_once_and_none_is_replaced(account):
    group = account.adopt(machines=4)
    account.adopt("other", machines=1)
    *kept, third, fourth = account.ids()
    unknown = fourth[:-4] + "ffff"
    named = [third, fourth, fourth, unknown, *account.ids("other")]
    account.provider.terminate(group, named)
    eventually(lambda: account.ids() == kept)
    assert account.writes_of(lambda: account.provider.terminate(group, named)) == []
    assert (account.cloud.desired("web"), account.cloud.launched("web")) == (2, 4)
    assert (len(account.ids("other")), account.cloud.removed_by_cloud) == (1, [])


@each_cloud
def test_a_termination_whose_reply_is_lost_lowers_the_size_once(account):
    group = account.adopt(machines=4)
    first, second, *kept = account.ids()
    (action,) = account.writes_of(lambda: account.provider.terminate(group, [first]))
    account.cloud.set_fault("lose-reply", action=action, times=1)
    with suppress(RetryLater):
        account.provider.terminate(group, [second])
    account.provider.terminate(group, [second])
    eventually(lambda: account.ids() == kept)
    assert account.cloud.desired("web") == 2


@each_path
def test_throttling_is_neither_a_shortage_nor_an_empty_group(account):
    group = account.adopt(machines=1)
    account.cloud.set_fault("throttle")
    assert isinstance(account.provider.observe([group])[group], Throttled)
    with pytest.raises(Throttled):
        account.provider.launch(group, order(1, base=1))
    assert account.outcomes[-1][1] == "throttled"
    account.cloud.set_fault("throttle", times=1)
    assert account.observe(group).size == 1


@each_cloud
def test_a_faltering_cloud_asks_for_a_later_try(account):
    group = account.adopt()
    account.cloud.set_fault("error")
    assert isinstance(account.provider.observe([group])[group], RetryLater)
    assert account.outcomes[-1][1] == "error"


@each_cloud
def test_a_missing_group_spoils_no_others_reading(account):
    group = account.adopt(machines=1)
    gone = account.provider.describe(spec := account.spec("gone")).id
    account.cloud.reset()
    account.spec()
    answers = account.provider.observe([gone, group])
    assert answers[gone].reason == "NotFound"
    assert isinstance(answers[group], Observation)
    assert account.writes_of(lambda: account.provider.release(spec, delete=True)) == []


@each_path
def test_more_machines_than_fit_a_call_or_a_page_are_all_bought_and_seen(account):
    seen = account.observe(account.adopt(machines=620))
    assert len({machine.provider_id for machine in seen.machines}) == 620
    assert account.cloud.launched("web") == 620


@each_cloud
def test_idle_groups_are_read_in_batches(account):
    groups = [account.provider.describe(account.spec(f"g{n}")).id for n in range(12)]
    account.provider.observe(groups)
    assert len(account.calls_of(lambda: account.provider.observe(groups))) <= 2


@each_cloud
def test_a_roll_shows_while_it_lasts(account):
    group = account.adopt(machines=1)
    account.cloud.set_updating("web")
    assert account.observe(group).updating
    account.cloud.set_updating("web", False)
    assert not account.observe(group).updating


@each_path
def test_a_new_template_leaves_the_old_machines_drifted_and_is_no_roll(account):
    group = account.adopt(machines=2)
    before, old = account.observe(group), set(account.ids())
    assert not any(machine.drifted for machine in before.machines)

    account.cloud.change_template("web")
    account.fill(group, 3)

    after = account.observe(group)
    assert {machine.provider_id for machine in after.machines if machine.drifted} == old
    assert "" != after.template != before.template
    assert not after.updating


@each_path
def test_no_write_gets_past_the_hook(account):
    group, made = account.adopt(machines=1), account.to_create()
    account.cloud.set_silent("web")
    account.cloud.set_desired("web", 2)
    account.before_write = lose_lease()
    account.cloud.calls.clear()
    for change in (
        lambda: account.provider.launch(group, order(1, base=2)),
        lambda: account.provider.withdraw(group),
        lambda: account.provider.terminate(group, account.ids()),
        lambda: account.provider.prepare(made),
    ):
        with pytest.raises(LeaseLost):
            change()
    assert [call for call in account.cloud.calls if call.write] == []


@each_path
def test_the_hook_is_asked_again_before_a_retry(account):
    action, group = buying_action(account), account.adopt()
    account.cloud.set_fault("throttle", action=action, times=1)
    account.before_write = lose_lease(after=1)
    with pytest.raises(LeaseLost):
        account.provider.launch(group, order(1))
    assert account.cloud.desired("web") == 0


@each_cloud
def test_a_created_group_is_made_once_and_deleted_without_a_trace(account):
    spec = account.to_create(capacity_type=CapacityType.SPOT)
    before = account.cloud.resources()
    with pytest.raises(TellUser) as early:
        account.provider.describe(spec)
    assert early.value.reason == "NotCreated"
    account.provider.prepare(spec)
    assert account.writes_of(lambda: account.provider.prepare(spec)) == []
    found = account.provider.describe(spec)
    account.fill(found.id, 2)
    assert found.owned
    assert [instance.spot for instance in account.cloud.instances(found.name)] == [True, True]
    account.provider.terminate(found.id, account.ids(found.name))
    account.provider.release(spec, delete=True)
    assert (account.cloud.resources(), account.cloud.instances()) == (before, [])
    assert account.writes_of(lambda: account.provider.release(spec, delete=True)) == []


@each_cloud
def test_a_crash_in_mid_creation_leaves_no_orphan(account):
    spec = account.to_create()
    before = account.cloud.resources()
    for writes in range(1, 4):
        account.before_write = lose_lease(after=writes)
        with suppress(LeaseLost):
            account.provider.prepare(spec)
        account.before_write = lambda: None
        account.restart()
        account.provider.release(spec, delete=True)
        assert account.cloud.resources() == before


@each_cloud
def test_a_created_group_follows_its_spec_and_keeps_its_machines(account):
    spec = account.to_create()
    account.provider.prepare(spec)
    first = account.provider.describe(spec)
    account.fill(first.id, 1)
    larger = replace(spec, instance_types=(account.large,))
    account.provider.prepare(larger)
    assert account.provider.describe(larger).revision != first.revision
    account.fill(first.id, 2)
    types = [instance.instance_type for instance in account.cloud.instances(first.name)]
    assert sorted(types) == sorted([account.small, account.large])


@each_cloud
def test_what_stepwell_does_not_own_is_never_changed_or_deleted(account):
    adopted, made = account.spec(), account.to_create()
    account.provider.prepare(made)
    before = account.cloud.resources()
    namesake = replace(made, uid=made.uid[:8] + "-another")
    with pytest.raises(TellUser):
        account.provider.prepare(namesake)
    account.provider.release(namesake, delete=True)
    account.provider.release(adopted, delete=True)
    assert account.cloud.resources() == before
