"""What EC2 knows of a group's machines, and Auto Scaling does not show."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from stepwell_providers.aws.api import Api, Reply, batches
from stepwell_providers.aws.asg import Asg, Member
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.contract import CloudError

_NO_LIFECYCLE = "machines are taken to be of their group's capacity type"
_LONGEST_UNLISTED = 300  # seconds


class Facts(NamedTuple):
    """Of one instance. They never change, so each instance is looked up once."""

    spot: bool
    launched_at: float


class Instances:
    def __init__(self, api: Api, gaps: Gaps) -> None:
        self._api = api
        self._gaps = gaps
        self._facts: dict[str, dict[str, Facts]] = {}  # by group, then instance
        # By group: the machines that a launch named and no listing has shown, each with its time.
        self._named: dict[str, dict[Member, float]] = {}

    def facts(self, asg: Asg, member: Member) -> Facts | None:
        return self._facts.get(asg.id, {}).get(member.id)

    def learn(self, region: str, asgs: Sequence[Asg]) -> None:
        """Look up the machines not seen before, together, and forget those that are gone."""
        known = {key: facts for asg in asgs for key, facts in self._facts.get(asg.id, {}).items()}
        new = [member.id for asg in asgs for member in asg.live if member.id not in known]
        for each in self._look_up(region, new) or ():
            spot = each.get("InstanceLifecycle") == "spot"
            known[each["InstanceId"]] = Facts(spot, each["LaunchTime"].timestamp())
        for asg in asgs:
            self._facts[asg.id] = {m.id: known[m.id] for m in asg.members if m.id in known}

    def note_launched(self, group: str, members: Iterable[Member]) -> None:
        self._named.setdefault(group, {}).update(dict.fromkeys(members, time.monotonic()))

    def unlisted(self, asg: Asg) -> list[Member]:
        """Machines of a recent launch that the group's desired size counts and its list lacks.

        A machine may fail after its launch has named it, so EC2 has the last word, if it answers.
        """
        named = self._named.get(asg.id, {})
        listed = {member.id for member in asg.members}
        for member, at in named.copy().items():
            if member.id in listed or time.monotonic() > at + _LONGEST_UNLISTED:
                named.pop(member, None)
        missing, lacking = list(named.copy()), asg.desired - len(asg.live)
        if not missing or lacking <= 0:
            return []
        found = self._look_up(asg.region, [member.id for member in missing])
        if found is not None:
            alive = {each["InstanceId"] for each in found if _is_alive(each)}
            missing = [member for member in missing if member.id in alive]
        return missing[:lacking]

    def with_unlisted(self, asg: Asg) -> Asg:
        unlisted = self.unlisted(asg)
        return replace(asg, members=(*asg.members, *unlisted)) if unlisted else asg

    def forget(self, group: str) -> None:
        self._facts.pop(group, None)
        self._named.pop(group, None)

    def _look_up(self, region: str, ids: Sequence[str]) -> list[Reply] | None:
        """None if EC2 does not answer. The next reading asks again."""
        if not ids:
            return []
        with suppress(CloudError):
            return self._gaps.attempt(region, _NO_LIFECYCLE, lambda: [*self._read(region, ids)])
        return None

    def _read(self, region: str, ids: Sequence[str]) -> Iterator[Reply]:
        for batch in batches(ids, 200):
            # A filter, because one ID that EC2 does not know yet would fail a plain list.
            filters = [{"Name": "instance-id", "Values": batch}]
            action = "ec2:DescribeInstances"
            for reservation in self._api.pages(region, action, "Reservations", Filters=filters):
                yield from reservation["Instances"]


def _is_alive(instance: Reply) -> bool:
    return instance["State"]["Name"] in ("pending", "running")
