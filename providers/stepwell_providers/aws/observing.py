"""Turn groups into observations, asking for more only about a group that gives cause."""

import time
from collections.abc import Sequence
from contextlib import suppress

from stepwell_providers.aws.adoption import read_node_group
from stepwell_providers.aws.api import batches
from stepwell_providers.aws.asg import Asg, Asgs, Member
from stepwell_providers.aws.failures import FAILED, failed_launches
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.names import provider_id
from stepwell_providers.contract import CloudError
from stepwell_providers.values import CapacityType, Failure, Machine, Observation

_RECENT_SECONDS = 15 * 60
_REFRESHING = ("Pending", "InProgress", "Cancelling", "RollbackInProgress", "Baking")

_NO_LIFECYCLE = "machines are taken to be of their group's capacity type"
_NO_FAILURES = "a failed launch is noticed only at provisionTimeout"
_NO_UPDATES = "scale-down does not pause while the group is being rolled"


class Observer:
    def __init__(self, asgs: Asgs, gaps: Gaps) -> None:
        self._asgs = asgs
        self._gaps = gaps
        # By group, then instance: whether it is spot, and when it was launched. Neither changes.
        self._facts: dict[str, dict[str, tuple[bool, float]]] = {}
        self._updating: dict[str, tuple[object, bool]] = {}

    def learn_machines(self, region: str, asgs: Sequence[Asg]) -> None:
        """Look up the machines not seen before, together, and forget those that are gone."""
        known = {key: facts for asg in asgs for key, facts in self._facts.get(asg.id, {}).items()}
        new = [member.id for asg in asgs for member in asg.live if member.id not in known]
        if new:
            with suppress(CloudError):  # the next reading asks again
                self._gaps.attempt(region, _NO_LIFECYCLE, lambda: self._look_up(region, new, known))
        for asg in asgs:
            self._facts[asg.id] = {m.id: known[m.id] for m in asg.members if m.id in known}

    def _look_up(self, region: str, ids: list[str], into: dict[str, tuple[bool, float]]) -> None:
        for batch in batches(ids, 200):
            # A filter, because one ID that EC2 does not know yet would fail a plain list.
            filters = [{"Name": "instance-id", "Values": batch}]
            pages = self._asgs.api.pages
            for found in pages(region, "ec2:DescribeInstances", "Reservations", Filters=filters):
                for each in found["Instances"]:
                    spot = each.get("InstanceLifecycle") == "spot"
                    into[each["InstanceId"]] = spot, each["LaunchTime"].timestamp()

    def needs_calls(self, asg: Asg) -> bool:
        return asg.config["DesiredCapacity"] > len(asg.live) or self._may_be_updating(asg)

    def observe(self, asg: Asg, *, reserved: bool) -> Observation:
        """EC2 shows a machine under a billing reservation as on-demand, hence `reserved`."""
        steady = CapacityType.RESERVED if reserved else CapacityType.ON_DEMAND
        facts = self._facts.get(asg.id, {})

        def machine(member: Member) -> Machine:
            spot, launched_at = facts.get(member.id, (None, None))
            kind = None if spot is None else CapacityType.SPOT if spot else steady
            name = provider_id(member.zone, member.id)
            # One from a warm pool may have been launched days before it was asked for.
            since = None if asg.has_warm_pool else launched_at
            return Machine(name, member.zone, member.state, kind, since)

        return Observation(
            desired=asg.desired,
            minimum=asg.minimum,
            maximum=asg.maximum,
            machines=tuple(map(machine, asg.members)),
            failures=self._failures(asg) if asg.desired > len(asg.live) else (),
            updating=self.is_updating(asg) if self._may_be_updating(asg) else False,
        )

    def _failures(self, asg: Asg) -> tuple[Failure, ...]:
        only_failed = [{"Name": "Status", "Values": list(FAILED)}]
        reply = self._gaps.attempt(
            asg.id,
            _NO_FAILURES,
            lambda: self._asgs.call(
                asg, "DescribeScalingActivities", Filters=only_failed, MaxRecords=20
            ),
        )
        return failed_launches(reply["Activities"] if reply else (), time.time() - _RECENT_SECONDS)

    def _may_be_updating(self, asg: Asg) -> bool:
        """AWS has no batched call for this, but a roll leaves signs on the group."""
        signs, updating = self._updating.get(asg.id, (None, False))
        return updating or signs != _signs(asg)

    def is_updating(self, asg: Asg) -> bool:
        updating = bool(self._gaps.attempt(asg.id, _NO_UPDATES, lambda: self._ask_updating(asg)))
        self._updating[asg.id] = _signs(asg), updating
        return updating

    def _ask_updating(self, asg: Asg) -> bool:
        node_group = read_node_group(self._asgs.api, asg)
        if node_group and node_group.get("status") == "UPDATING":
            return True
        reply = self._asgs.call(asg, "DescribeInstanceRefreshes", MaxRecords=1)  # the newest
        return any(each.get("Status") in _REFRESHING for each in reply["InstanceRefreshes"])

    def forget(self, group: str) -> None:
        self._facts.pop(group, None)
        self._updating.pop(group, None)


def _signs(asg: Asg) -> object:
    """A roll changes the template, brings machines of another version, or removes machines."""
    other_versions = {member.version for member in asg.live} - {asg.template.get("Version")}
    return asg.template, other_versions, len(asg.members) > len(asg.live)
