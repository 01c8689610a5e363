"""Turns findings into what the template draws."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from stepwell.core.assessment.values import NodeCost
from stepwell.core.reporting.idle import HOURS_A_MONTH
from stepwell.offline.assessment.findings import Findings
from stepwell.pages.colours import group_colours
from stepwell.pages.templates import fill_page

# In CSS pixels.
_AREA = 60_000  # of all the dearer fleet's squares together
_SHORTEST, _LONGEST = 3, 96  # of one square's side


class Square(NamedTuple):
    node: NodeCost
    side: float


class Swatch(NamedTuple):
    name: str
    colour: str


def render(findings: Findings, sources: Mapping[str, str]) -> str:
    assessed, figures = findings.assessed, findings.assessed.assessment
    groups = [each for each in figures.groups if each.now.nodes or each.after.nodes]
    colours = group_colours({each.name: each.capacity_type for each in groups})
    fleets = {
        "Now": (figures.now, assessed.fleet_now),
        "After": (figures.after, assessed.fleet_after),
    }
    dearest_fleet = max(figures.now.hourly_cost, figures.after.hourly_cost)
    dearest_node = max(node.hourly_cost for node in (*assessed.fleet_now, *assessed.fleet_after))
    area_a_dollar = min(_AREA / dearest_fleet, _LONGEST**2 / dearest_node) if dearest_node else 0
    return fill_page(
        __package__,
        headline=findings.headline(),
        about_spot=findings.about_spot(),
        sources=sources,
        figures=figures,
        month=HOURS_A_MONTH,
        fleets=[
            (title, total, [_square(node, area_a_dollar) for node in nodes])
            for title, (total, nodes) in fleets.items()
        ],
        groups=groups,
        colours=colours,
        swatches=[Swatch(each.name, colours[each.name]) for each in groups],
        notes=findings.notes,
        assumptions=findings.assumptions,
    )


def _square(node: NodeCost, area_a_dollar: float) -> Square:
    return Square(node, max(_SHORTEST, round(math.sqrt(node.hourly_cost * area_a_dollar), 1)))
