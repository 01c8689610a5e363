import pytest

from stepwell_lab.aws.market import Refusal
from stepwell_providers.values import FailureCause, Observation

A, B, C = ZONES = "us-east-1a", "us-east-1b", "us-east-1c"


def failures_of(account, group):
    return {(failure.cause, failure.zone) for failure in account.observe(group).failures}


def test_a_shortage_names_the_zone_that_aws_tried(account):
    group = account.adopt(zones=ZONES)
    account.cloud.set_stock("web", 0, zone=A)
    account.cloud.set_stock("web", 1, zone=B)
    account.cloud.set_desired("web", 6)
    account.cloud.set_silent("web")
    account.cloud.set_desired("web", 9)
    assert failures_of(account, group) == {(FailureCause.SOLD_OUT, A), (FailureCause.SOLD_OUT, B)}


def test_a_quota_is_the_whole_groups_in_whichever_zone_it_was_met(account):
    group = account.adopt(zones=ZONES)
    account.cloud.set_stock("web", 0, cause=FailureCause.QUOTA)
    account.cloud.set_desired("web", 1)
    assert failures_of(account, group) == {(FailureCause.QUOTA, "")}


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (Refusal("RequestLimitExceeded", "Request limit exceeded."), set()),
        (
            Refusal("Client.InternalError", "Client error on launch"),
            {(FailureCause.MISCONFIGURED, "")},
        ),
    ],
)
def test_a_launch_that_ec2_only_put_off_has_not_failed(account, refusal, expected):
    group = account.adopt()
    account.cloud.set_stock("web", 0, cause=refusal)
    account.cloud.set_desired("web", 1)
    assert failures_of(account, group) == expected


def test_short_pages_hide_no_group_failure_or_roll(account, monkeypatch):
    groups = [account.adopt("idle"), account.adopt(zones=ZONES)]
    monkeypatch.setattr(account.cloud.fleet, "short_pages", True)
    account.cloud.set_stock("web", 0)
    account.cloud.set_updating("web", surge=1)
    idle, rolled = account.provider.observe(groups).values()
    assert ({failure.zone for failure in rolled.failures}, rolled.updating) == (set(ZONES), True)
    assert idle.desired == 0


def test_old_failures_are_not_even_fetched(account, monkeypatch):
    group = account.adopt(zones=ZONES)
    account.cloud.set_stock("web", 0)
    account.cloud.set_desired("web", 1)
    account.cloud.set_silent("web")
    for activity in account.cloud.fleet.groups["web"].activities:
        activity.at -= 3600
    monkeypatch.setattr(account.cloud.fleet, "short_pages", True)
    calls = account.calls_of(lambda: account.observe(group))
    assert sum("Activities" in call.action for call in calls) == 1


@pytest.mark.parametrize("fault", ["throttle", "error"])
def test_an_observation_stands_without_news_of_its_failures(account, fault):
    group = account.adopt()
    account.cloud.set_stock("web", 0)
    account.cloud.set_desired("web", 1)
    before = account.observe(group)
    account.cloud.set_fault(fault, action="DescribeScalingActivities")
    assert account.observe(group) == before


def test_a_roll_is_taken_to_go_on_while_aws_will_not_say(account):
    group = account.adopt()
    account.cloud.set_updating("web")
    account.observe(group)
    account.cloud.set_fault("throttle", action="DescribeInstanceRefreshes")
    assert account.observe(group).updating


def test_each_machine_has_its_own_type(account):
    group = account.adopt(machines=2, spot=True, other_types=["m5.xlarge"])
    assert {m.provider_id: m.instance_type for m in account.observe(group).machines} == {
        each.provider_id: each.instance_type for each in account.cloud.instances()
    }


@pytest.mark.parametrize("eks", [False, True])
def test_a_group_says_whether_aws_replaces_its_machines_at_risk(account, eks):
    assert account.observe(account.adopt(spot=True, eks=eks)).rebalances is eks


def test_a_group_whose_size_cannot_be_counted_spoils_no_others_reading(account):
    account.spec("mixed", other_types=["m5.xlarge"], weights=[1, 2])
    mixed, web = "aws/us-east-1/mixed", account.adopt()
    answers = account.provider.observe([mixed, web])
    assert "unequal weights" in str(answers[mixed])
    assert isinstance(answers[web], Observation)
