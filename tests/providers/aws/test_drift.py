from stepwell_providers.aws.asg import Member
from stepwell_providers.aws.drift import Sources


def drifted(account, group):
    return {each.provider_id for each in account.observe(group).machines if each.drifted}


def following_the_latest(account):
    spec = account.spec(spot=True)
    account.cloud.use_version("web", "$Latest")
    group = account.provider.describe(spec).id
    account.fill(group, 1)
    return spec, group


def test_a_new_latest_version_shows_when_the_group_is_next_described(account):
    spec, group = following_the_latest(account)
    account.cloud.change_template("web")
    account.provider.describe(spec)
    assert drifted(account, group) == set(account.ids())


def test_a_machine_that_is_newer_than_the_last_answer_is_not_taken_for_the_old_one(account):
    _, group = following_the_latest(account)
    old = set(account.ids())
    account.cloud.change_template("web")
    account.fill(group, 2)
    assert drifted(account, group) == old


def test_drifted_machines_cost_no_call_at_each_reading(account):
    spec, group = following_the_latest(account)
    account.cloud.change_template("web")
    account.provider.describe(spec)
    calls = account.calls_of(lambda: account.observe(group))
    assert [call.action for call in calls] == ["autoscaling:DescribeAutoScalingGroups"]


def test_nothing_has_drifted_where_the_latest_version_may_not_be_read(account):
    spec, group = following_the_latest(account)
    account.cloud.change_template("web")
    account.cloud.set_fault("forbid", action="DescribeLaunchTemplateVersions")
    assert any("older launch template" in each for each in account.provider.describe(spec).degraded)
    assert drifted(account, group) == set()


def test_an_instance_types_own_template_is_current_and_an_attached_machine_has_none():
    sources = Sources(frozenset({("lt-main", "3"), ("lt-arm", "1")}))

    def has_drifted(template, version):
        return sources.has_drifted(Member("i-1", "a", "InService", False, version, "", template))

    assert [has_drifted("lt-arm", "1"), has_drifted("", "")] == [False, False]
    assert [has_drifted("lt-main", "1"), has_drifted("a-configuration", "")] == [True, True]
