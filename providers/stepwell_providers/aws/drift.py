"""Which of a group's machines are of another launch template version than its next would be."""

from contextlib import suppress
from typing import NamedTuple

from stepwell_providers.aws.api import Api, Reply
from stepwell_providers.aws.asg import Asg, Member
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.templates import read_version
from stepwell_providers.contract import RetryLater

_NO_DRIFT = "nodes of an older launch template are not noticed"


class Sources(NamedTuple):
    """What a group launches from: each template's ID and version, or a launch configuration."""

    current: frozenset[tuple[str, str]] = frozenset()  # empty if that is not known

    def has_drifted(self, member: Member) -> bool:
        """A machine that was attached by hand names no template, and is left alone."""
        is_known = self.current and member.template and not member.version.startswith("$")
        return bool(is_known) and (member.template, member.version) not in self.current

    def __str__(self) -> str:
        return ",".join(f"{name}:{version}".rstrip(":") for name, version in sorted(self.current))


class _Reading(NamedTuple):
    specifications: list[Reply]
    sources: Sources
    members: frozenset[str]  # those that the group had then


class Drift:
    """A group may name `$Latest` or `$Default`, which takes a further call to resolve."""

    def __init__(self, api: Api, gaps: Gaps) -> None:
        self._api = api
        self._gaps = gaps
        self._last: dict[str, _Reading] = {}

    def ask(self, asg: Asg) -> Sources:
        sources = self._gaps.attempt(asg.id, _NO_DRIFT, lambda: self._read(asg)) or Sources()
        members = frozenset(member.id for member in asg.members)
        self._last[asg.id] = _Reading(_specifications(asg), sources, members)
        return sources

    def follow(self, asg: Asg) -> Sources:
        """A machine that came after the last answer may be newer than it, and so asks again."""
        last = self._last.get(asg.id)
        if last and last.specifications == _specifications(asg):
            newcomers = (member for member in asg.live if member.id not in last.members)
            if not any(map(last.sources.has_drifted, newcomers)):
                return last.sources
        with suppress(RetryLater):  # the sizes and machines are good without this news
            return self.ask(asg)
        return Sources()

    def forget(self, group: str) -> None:
        self._last.pop(group, None)

    def _read(self, asg: Asg) -> Sources:
        return Sources(frozenset(self._resolve(asg, each) for each in _specifications(asg)))

    def _resolve(self, asg: Asg, specification: Reply) -> tuple[str, str]:
        if "LaunchConfigurationName" in specification:
            return specification["LaunchConfigurationName"], ""
        name, version = specification.get("LaunchTemplateId"), specification.get("Version", "")
        if name and version.isdecimal():
            return name, version
        found = read_version(self._api, asg.region, specification)
        return found["LaunchTemplateId"], str(found["VersionNumber"])


def _specifications(asg: Asg) -> list[Reply]:
    """An instance type may have a launch template of its own."""
    if not asg.template:
        return [{"LaunchConfigurationName": asg.config.get("LaunchConfigurationName", "")}]
    own = (override.get("LaunchTemplateSpecification") for override in asg.overrides)
    return [asg.template, *filter(None, own)]
