"""Which requests select which devices, and the claims that cannot be judged by them."""

from collections.abc import Iterable, Sequence

from stepwell.core.model.devices import Claim, Device, Dra, Selectors

_TOO_LITTLE_KNOWN = (
    "a waiting pod's claim needs more than is known of its devices ({}); "
    "write them in spec.node.devices"
)


class Selection:
    def __init__(self, dra: Dra, selectors: Iterable[Selectors]) -> None:
        self._dra = dra
        self._selectors = sorted(set(selectors))
        self._selected_by: dict[Device, frozenset[Selectors]] = {}
        self._errors: dict[Device, dict[Selectors, str]] = {}
        self._problems: dict[Selectors, str] = {}

    def selected_by(self, device: Device) -> frozenset[Selectors]:
        if device not in self._selected_by:
            verdicts = {each: self._verdict(each, device) for each in self._selectors}
            self._selected_by[device] = frozenset(k for k, v in verdicts.items() if v is True)
            self._errors[device] = {k: v for k, v in verdicts.items() if isinstance(v, str)}
        return self._selected_by[device]

    def _verdict(self, selectors: Selectors, device: Device) -> bool | str:
        verdicts = (self._dra.evaluate(expression, device) for expression in selectors)
        return next((verdict for verdict in verdicts if verdict is not True), True)

    def examine(self, real: set[Device], remote: set[Device], expected: set[Device]) -> None:
        """An error on a real device stops the scheduler. A prediction may just lack the name."""
        selected: set[Selectors] = set()
        for device in sorted(real | remote | expected):
            unmodelled = "is not one node's own" if device in remote else device.unmodelled
            for each in self.selected_by(device):
                selected.add(each)
                if unmodelled:
                    why = f"a device that it selects {unmodelled}, which Stepwell does not model"
                    self._problems.setdefault(each, why)
            if device in real or device in remote:
                for each, error in self._errors[device].items():
                    self._problems[each] = (
                        f"a selector fails on a device of {device.driver}: {error}"
                    )
        for device in sorted(expected):
            for each in self._errors[device].keys() - selected:
                self._problems.setdefault(
                    each,
                    f"a selector fails on the predicted devices of {device.driver}: "
                    f"{self._errors[device][each]}; mend it, or write them in spec.node.devices",
                )

    def doubt(self, claims: Sequence[Claim], predicted: set[Device]) -> str:
        """Why a group is passed over, though its devices may well suit the claims."""
        if self.problem(claims):
            return ""  # the pod itself is told
        for device in sorted(predicted):
            has = {each.name for each in device.attributes}
            for claim in claims:
                own = {r.selectors for options in claim.requests for r in options}
                errors = [
                    self._errors[device][each] for each in sorted(own & self._errors[device].keys())
                ]
                if own & self.selected_by(device):
                    errors += (
                        f"no {c.attribute}" for c in claim.constraints if c.attribute not in has
                    )
                if errors:
                    return _TOO_LITTLE_KNOWN.format(errors[0])
        return ""

    def problem(self, claims: Iterable[Claim]) -> str:
        requests = (each for claim in claims for options in claim.requests for each in options)
        why = next(filter(None, (self._problems.get(each.selectors) for each in requests)), "")
        return why and f"its device claim cannot be judged: {why}"
