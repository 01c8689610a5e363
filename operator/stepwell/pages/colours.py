"""A colour for each group. Spot is cool and on-demand warm, so that a fallback shows at once."""

from collections.abc import Mapping

from stepwell_providers.values import CapacityType

# The first and last hue, in degrees, that the groups of each capacity type are spread over.
_HUES = {
    CapacityType.SPOT: (135, 280),
    CapacityType.ON_DEMAND: (85, 10),
    CapacityType.RESERVED: (295, 330),
}
_LIGHTNESS = (66, 52, 79)


def group_colours(groups: Mapping[str, CapacityType]) -> dict[str, str]:
    colours = {}
    for capacity_type, (first, last) in _HUES.items():
        alike = [name for name, each in groups.items() if each is capacity_type]
        for index, name in enumerate(alike):
            hue = first + (last - first) * (index + 0.5) / len(alike)
            colours[name] = f"oklch({_LIGHTNESS[index % 3]}% 0.13 {hue:.0f})"
    return colours
