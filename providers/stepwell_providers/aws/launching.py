"""Buy machines: by LaunchInstances where the group allows, else by raising desired capacity.

An order is safe to repeat on either path. The first derives its tokens from the order alone; the
second sets an absolute target.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from stepwell_providers.aws.asg import Asg, Asgs
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.instances import Instances
from stepwell_providers.aws.shrinking import holds_surplus
from stepwell_providers.aws.synchronous import Purchase, Refused
from stepwell_providers.values import Failure, FailureCause, Order, Receipt

# An order's token, and how much of its base was AWS's surge, which a repeat could no longer see.
_SURGE_TAG = "stepwell.dev/order-surge"

_SLOW_PATH = "launches set the desired capacity, so shortages show later and zones are AWS's choice"
_UNRECORDED = "an order that is repeated while AWS replaces a machine may buy a spare one"


class Launcher:
    def __init__(self, asgs: Asgs, gaps: Gaps, instances: Instances) -> None:
        self._asgs = asgs
        self._gaps = gaps
        self._instances = instances
        self._unfinished: dict[str, Purchase] = {}  # by group

    def is_synchronous(self, asg: Asg) -> bool:
        return asg.synchronous and not self._gaps.has(asg.id, _SLOW_PATH)

    def launch(self, asg: Asg, order: Order, zones: Sequence[str], *, just_read: bool) -> Receipt:
        """`zones` serve an order for any zone. Unless `just_read`, `asg` may be seconds old."""
        if asg.size >= order.target or not order.count:
            return Receipt(order.count)
        if asg.suspended("Launch"):
            message = f"the Launch process of {asg.name} is suspended"
            return Receipt(0, (Failure(FailureCause.MISCONFIGURED, message, time.time()),))
        if not self.is_synchronous(asg):
            return self._raise_desired(asg if just_read else self._reread(asg), order)
        try:
            receipt = self._launch_now(asg, order, zones)
        except Refused as refusal:
            receipt = self._raise_desired(self._reread(asg), order)
            self._gaps.note(asg.id, _SLOW_PATH, refusal.error)
        else:
            self._gaps.close(asg.id, _SLOW_PATH)
        self._unfinished.pop(asg.id, None)
        return receipt

    def release(self, asg: Asg) -> None:
        if _SURGE_TAG in asg.tags:
            self._asgs.untag(asg, [_SURGE_TAG])

    def forget(self, group: str) -> None:
        self._unfinished.pop(group, None)

    def _reread(self, asg: Asg) -> Asg:
        """There is no compare-and-set, and a target below a newer size would cost machines."""
        return replace(self._asgs.read(asg.id, members=False), members=asg.members)

    def _raise_desired(self, asg: Asg, order: Order) -> Receipt:
        order = replace(order, base=order.base - self._surge_in_base(asg, order))
        target = min(order.target, asg.maximum)
        if target > (asg.size if holds_surplus(asg) else asg.desired):
            self._asgs.resize(asg, target)
        return Receipt(max(target - order.base, 0), _over_maximum(asg, order))

    def _surge_in_base(self, asg: Asg, order: Order) -> int:
        """Machines that AWS runs beside those that it is replacing. Desired, they would last."""
        token, _, recorded = asg.tags.get(_SURGE_TAG, "").partition(" ")
        if token == order.token and recorded.isdecimal():
            return int(recorded)
        surge = min(asg.surplus, order.base - asg.desired)
        if surge <= 0 or holds_surplus(asg):
            return 0
        tags = {_SURGE_TAG: f"{order.token} {surge}"}
        self._gaps.attempt(asg.id, _UNRECORDED, lambda: self._asgs.tag(asg, tags))
        return surge

    def _launch_now(self, asg: Asg, order: Order, zones: Sequence[str]) -> Receipt:
        if holds_surplus(asg):
            # Launching keeps the surplus, and AWS would take it out of the new machines.
            asg = self._asgs.read(asg.id)
            self._asgs.resize(asg, max(asg.size, order.base))
        failures = list(_over_maximum(asg, order))
        room = max(asg.maximum - order.base, 0)
        aimed: Counter[str] = Counter()
        for zone, count in sorted(order.zones.items()):
            if zone in asg.zones:
                aimed[zone] = min(count, room - aimed.total())
            elif zone:
                message = f"{asg.name} has no subnet in {zone}"
                failures.append(Failure(FailureCause.MISCONFIGURED, message, time.time(), zone))
        anywhere = min(order.zones.get("", 0), room - aimed.total())
        purchase = self._purchase(asg, order)
        try:
            accepted, short = purchase.fill(aimed, anywhere, zones)
        finally:
            self._instances.note_launched(asg.id, purchase.launched)
        return Receipt(accepted, (*failures, *short))

    def _purchase(self, asg: Asg, order: Order) -> Purchase:
        purchase = self._unfinished.get(asg.id)
        if purchase is None or purchase.order != order:
            purchase = self._unfinished[asg.id] = Purchase(self._asgs, asg, order)
        return purchase


def _over_maximum(asg: Asg, order: Order) -> tuple[Failure, ...]:
    if order.target <= asg.maximum:
        return ()
    message = f"{asg.name} has a maximum size of {asg.maximum}"
    return (Failure(FailureCause.QUOTA, message, time.time()),)
