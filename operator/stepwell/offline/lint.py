"""Advice on the NodeGroups in files."""

from collections.abc import Iterable

from stepwell.core.reporting.advice import Finding, advise
from stepwell.manifests.groups import read_budget
from stepwell.manifests.kinds import Kind
from stepwell.offline.errors import BadInput
from stepwell.offline.files import Manifest
from stepwell.offline.groups import Described, describe_group
from stepwell.offline.objects import relevant


def lint(manifests: Iterable[Manifest]) -> tuple[list[Described], list[Finding]]:
    groups = []
    for kind, manifest in relevant(manifests):
        with manifest.blamed():
            if kind is Kind.NODE_GROUP:
                groups.append(describe_group(manifest.body))
            elif kind is Kind.NODE_BUDGET and (problem := read_budget(manifest.body).error):
                raise BadInput(problem)
    if not groups:
        raise BadInput("the input has no NodeGroup")
    ladder = [(each.group, each.description, each.template) for each in groups]
    return groups, advise(ladder)
