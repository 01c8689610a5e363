"""Cluster Autoscaler's command line, and what each flag becomes."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stepwell.manifests import fields
from stepwell.manifests.kinds import Kind
from stepwell.offline.errors import BadInput
from stepwell.offline.files import Manifest
from stepwell.offline.imports.draft import Draft, given, split_commas

_PROGRAM = "cluster-autoscaler"
_REMARKS = {
    "scale-down-utilization-threshold": "a node goes when its pods fit elsewhere, however full",
    "scale-down-gpu-utilization-threshold": "a node goes when its pods fit elsewhere, however full",
    "scale-down-delay-after-add": "each node waits for its own scaleDown.after",
    "skip-nodes-with-system-pods": "give kube-system's pods disruption budgets",
    "skip-nodes-with-custom-controller-pods": "give those pods disruption budgets",
    "balance-similar-node-groups": "identical groups of one priority always share growth",
    "enforce-node-group-min-size": "minNodes is always enforced",
    "expendable-pods-priority-cutoff": "the cutoff is always -10",
    "max-nodes-total": "use each group's maxNodes, or a NodeBudget",
    "gpu-total": "use a NodeBudget with nvidia.com/gpu and a selector",
    "max-graceful-termination-sec": "a pod gets its own grace period, within drainTimeout",
    "max-drain-parallelism": "use each group's scaleDown.maxUnavailable",
}


class _Variable(msgspec.Struct):
    name: str
    value: str | None = None


class _Container(msgspec.Struct):
    name: str = ""
    image: str = ""
    command: list[str | int] | None = None
    args: list[str | int] | None = None
    env: list[_Variable] | None = None


class _PodSpec(msgspec.Struct):
    containers: list[_Container]


class _Template(msgspec.Struct):
    spec: _PodSpec


class _Spec(msgspec.Struct):
    template: _Template


class _Deployment(msgspec.Struct):
    spec: _Spec


class CommandLine:
    """Reading a flag marks it as imported, so that every other one gets a remark."""

    def __init__(self, manifest: Manifest, container: _Container) -> None:
        self.manifest = manifest
        self.env = {each.name: each.value for each in container.env or () if each.value}
        self._values: dict[str, list[str]] = {}
        self._read: set[str] = set()
        words = list(self._words(container))
        for word, following in zip(words, [*words[1:], "-"], strict=False):
            name, equals, value = word.lstrip("-").partition("=")
            if word.startswith("-") and name:
                if not equals:
                    value = "true" if following.startswith("-") else following
                self._values.setdefault(name, []).append(value)

    def _words(self, container: _Container) -> Iterator[str]:
        script = False
        for each in [*(container.command or ()), *(container.args or ())]:
            word = re.sub(r"\$\((\w+)\)", self._expand, str(each)).strip()
            if re.fullmatch(r"-[a-z]*c", word):
                script = True
            elif script:
                script = False
                try:
                    line = re.sub(r"\$\{?(\w+)\}?", self._expand, word.replace("\\\n", " "))
                    yield from shlex.split(line, comments=True)
                except ValueError as error:
                    raise self.manifest.error(f"command: {error}") from None
            else:
                yield word

    def _expand(self, reference: re.Match[str]) -> str:
        return self.env.get(reference[1], reference[0])

    def every(self, name: str) -> list[str]:
        self._read.add(name)
        values = self._values.get(name, [])
        for value in values:
            if re.search(r"\$[({]?\w", value):
                raise self.error(name, value, "has a variable whose value is not in the Deployment")
        return values

    def last(self, name: str) -> str | None:
        return next(reversed(self.every(name)), None)

    def error(self, name: str, value: str, problem: str) -> BadInput:
        return self.manifest.error(f"--{name}={value}: {problem}")

    def unread(self) -> Iterator[str]:
        names = [name for name in self._values if name not in self._read]
        for name in names:
            if name in _REMARKS:
                yield f"--{name} has no equivalent: {_REMARKS[name]}"
        if others := [f"--{name}" for name in names if name not in _REMARKS]:
            yield f"left out, with no equivalent in a NodeGroup: {', '.join(others)}"


def command_line(manifest: Manifest) -> CommandLine | None:
    """None unless the Deployment runs Cluster Autoscaler."""
    try:
        containers = msgspec.convert(manifest.body, _Deployment).spec.template.spec.containers
    except msgspec.ValidationError as error:
        if _PROGRAM in manifest.name:
            raise manifest.error(error) from None
        return None
    for container in containers:
        image = container.image.rpartition("/")[2]
        program = str(next(iter(container.command or ()), ""))
        if image.startswith(_PROGRAM) or program.endswith(_PROGRAM) or container.name == _PROGRAM:
            return CommandLine(manifest, container)
    return None


def group_settings(flags: CommandLine) -> dict[str, Any]:
    """The part of a NodeGroup's spec that the flags set for every group."""
    taints = split_commas([*flags.every("startup-taint"), *flags.every("ignore-taint")])
    return given(
        node=given(startupTaints=[{"key": key, "effect": "NoSchedule"} for key in taints]),
        scaleUp=given(
            provisionTimeout=_duration(flags, "max-node-provision-time"),
            backoff=_duration(flags, "initial-node-group-backoff-duration"),
        ),
        scaleDown=given(
            policy="Never" if _is_off(flags, "scale-down-enabled") else None,
            after=_duration(flags, "scale-down-unneeded-time"),
            localData="Evict" if _is_off(flags, "skip-nodes-with-local-storage") else None,
        ),
        replace=given(unhealthyAfter=_unready_time(flags)),
    )


def _unready_time(flags: CommandLine) -> str | None:
    """If Cluster Autoscaler removed no unready node, Stepwell is set to repair none."""
    duration = _duration(flags, "scale-down-unready-time")
    if _is_off(flags, "scale-down-unready-enabled") or _is_off(flags, "scale-down-enabled"):
        return "Never"
    return "1s" if duration == "0s" else duration


def _is_off(flags: CommandLine, name: str) -> bool:
    """For a switch that is on unless it is set."""
    value = flags.last(name) or "true"
    if value.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise flags.error(name, value, "expected true or false")
    return value.lower() in ("0", "f", "false")


def _duration(flags: CommandLine, name: str) -> str | None:
    """Go's durations allow fractions and finer units than a NodeGroup needs."""
    value = flags.last(name)
    if value is None:
        return None
    try:
        seconds = round(fields.seconds(value))
    except ValueError:
        raise flags.error(name, value, "expected a duration, such as 10m") from None
    return f"{seconds // 60}m" if seconds and seconds % 60 == 0 else f"{seconds}s"


def budgets(flags: CommandLine) -> tuple[Sequence[Draft], Sequence[str]]:
    resources, remarks = {}, []
    for name, resource, unit in [("cores-total", "cpu", ""), ("memory-total", "memory", "Gi")]:
        if value := flags.last(name):
            bounds = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", value)
            if not bounds:
                raise flags.error(name, value, "expected MIN:MAX")
            resources[resource] = f"{int(bounds[2])}{unit}"
            lost = "; its minimum has no equivalent" if int(bounds[1]) else ""
            remarks.append(f"--{name} becomes a NodeBudget, which counts only NodeGroups{lost}")
    budget = Draft("cluster-total", {"resources": resources}, Kind.NODE_BUDGET)
    return [budget] if resources else [], remarks
