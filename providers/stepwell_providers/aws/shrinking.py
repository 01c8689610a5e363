"""Make a group smaller without letting AWS choose which machine goes.

AWS removes a machine of its own choice whenever it has more than are desired, and a launch may
land at any moment. So a withdrawal protects the members, which lasts, and suspends Terminate
for the few calls it takes, which also covers machines too new to protect. A launch that lands
later still finds every machine that was in service protected.

Whoever rolls a group needs AWS to place and remove machines, so all this is lifted meanwhile.

Each setting is recorded in a tag before it is made, so any process can undo exactly our own.
"""

import time
from collections.abc import Collection, Sequence

from stepwell_providers.aws.api import batches
from stepwell_providers.aws.asg import Asg, Asgs
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.rolls import Rolls
from stepwell_providers.contract import RetryLater, TellUser
from stepwell_providers.values import ErrorReason

_SUSPENDED = "stepwell.dev/suspended-"  # followed by the process
_PROTECTED_AT = "stepwell.dev/protected-at"
_PROTECTED_BEFORE = "stepwell.dev/protected-before"  # the user's own, which stay protected
_ALL = "all"
_LONGEST_TAG = 256
LATE_LAUNCH_SECONDS = 120
# Half of the hour that an instance refresh waits for a protected machine before it fails.
LONGEST_PROTECTION_SECONDS = 30 * 60

_REBALANCES = "AZRebalance is not suspended, so AWS may terminate a node without draining it"
_UNRECORDED = "scale-in protection cannot be recorded in a tag, so it is never lifted"
_UNSUSPENDED = "AWS may remove a machine that launches while a request is being withdrawn"


def holds_surplus(asg: Asg) -> bool:
    """Whether our protection keeps machines beyond the desired size. Any other surplus is AWS's."""
    return asg.surplus > 0 and _PROTECTED_AT in asg.tags


class Shrinker:
    def __init__(self, asgs: Asgs, gaps: Gaps, rolls: Rolls) -> None:
        self._asgs = asgs
        self._gaps = gaps
        self._rolls = rolls

    def withdraw(self, asg: Asg, keep: Collection[str]) -> None:
        if self._rolls.ask(asg):
            return  # what is unfilled may be the roll's surge
        if asg.desired <= _floor(asg, keep):
            self._finish_withdrawal(asg)
            return
        recorded = self._guard(asg)
        asg = self._asgs.read(asg.id)
        try:
            self._protect(asg)
            if asg.desired > (floor := _floor(asg, keep)):
                self._asgs.resize(asg, floor)
                asg = self._asgs.read(asg.id)
        except TellUser:
            self._resume(asg, "Terminate", recorded)  # this may go on failing for long
            raise
        self._keep_surplus(asg)
        self._resume(asg, "Terminate", recorded)

    def terminate(self, asg: Asg, instance_ids: Collection[str]) -> None:
        victims = [member.id for member in asg.live if member.id in instance_ids]
        if not victims:
            return
        if self._finish_withdrawal(asg):
            asg = self._asgs.read(asg.id)
        if asg.config["DesiredCapacity"] % asg.weight:
            self._asgs.resize(asg, asg.desired)  # so that each decrement is one machine
        desired, live = asg.desired, len(asg.live)
        for victim in victims:
            # A machine beyond the desired size is not replaced, and has no share in it to give up.
            decrement = live <= desired and desired > asg.minimum
            if self._terminate_one(asg, victim, decrement):
                desired -= decrement
            live -= 1

    def prepare(self, asg: Asg) -> None:
        if self._rolls.ask(asg):
            self._lift_all(asg)
            return
        self._finish_withdrawal(asg)
        if asg.suspended("AZRebalance"):
            self._gaps.close(asg.id, _REBALANCES)
        else:
            self._gaps.attempt(asg.id, _REBALANCES, lambda: self._stop_rebalancing(asg))
        since = asg.tags.get(_PROTECTED_AT, "")
        needed_for = LONGEST_PROTECTION_SECONDS if asg.surplus else LATE_LAUNCH_SECONDS
        if not since.isdecimal() or time.time() - int(since) >= needed_for:
            self._unprotect(asg)

    def release(self, asg: Asg) -> None:
        if holds_surplus(asg):
            self._keep_surplus(asg)
        self._lift_all(asg)

    def _lift_all(self, asg: Asg) -> None:
        self._unprotect(asg)
        self._resume(asg, "Terminate")
        self._resume(asg, "AZRebalance")

    def _stop_rebalancing(self, asg: Asg) -> None:
        self._asgs.tag(asg, {_SUSPENDED + "AZRebalance": "true"})
        self._asgs.call(asg, "SuspendProcesses", ScalingProcesses=["AZRebalance"])

    def _guard(self, asg: Asg) -> Collection[str]:
        """Record what is about to change, and suspend Terminate. Returns the tags written."""
        tags = {_PROTECTED_AT: str(int(time.time()))}
        if _PROTECTED_AT not in asg.tags:
            tags[_PROTECTED_BEFORE] = _protected_by_user(asg)
        suspend = not asg.suspended("Terminate") and not self._gaps.has(asg.id, _UNSUSPENDED)
        if suspend:
            tags[_SUSPENDED + "Terminate"] = "true"
        recorded = self._gaps.attempt(asg.id, _UNRECORDED, lambda: self._asgs.tag(asg, tags))
        if suspend and recorded:
            self._gaps.attempt(
                asg.id,
                _UNSUSPENDED,
                lambda: self._asgs.call(asg, "SuspendProcesses", ScalingProcesses=["Terminate"]),
            )
        return tags if recorded else ()

    def _protect(self, asg: Asg) -> None:
        exposed = [m.id for m in asg.live if m.lifecycle == "InService" and not m.protected]
        self._set_protection(asg, exposed, True)

    def _unprotect(self, asg: Asg) -> None:
        if _PROTECTED_AT not in asg.tags:
            return
        before = asg.tags.get(_PROTECTED_BEFORE, _ALL).split()
        if _ALL not in before:
            protected = [m.id for m in asg.live if m.lifecycle == "InService" and m.protected]
            self._set_protection(asg, [each for each in protected if each not in before], False)
        self._asgs.untag(asg, [_PROTECTED_AT, _PROTECTED_BEFORE])

    def _set_protection(self, asg: Asg, ids: Sequence[str], protected: bool) -> None:
        try:
            for batch in batches(ids, 50):
                self._asgs.call(
                    asg, "SetInstanceProtection", InstanceIds=batch, ProtectedFromScaleIn=protected
                )
        except TellUser as error:
            if error.reason not in (ErrorReason.INVALID, ErrorReason.NOT_FOUND):
                raise
            raise RetryLater(f"a machine left {asg.name} meanwhile: {error}") from error

    def _keep_surplus(self, asg: Asg) -> None:
        if asg.surplus:
            self._asgs.resize(asg, len(asg.live))

    def _finish_withdrawal(self, asg: Asg) -> bool:
        """Complete one that was cut short. Returns whether there was one."""
        if unfinished := _SUSPENDED + "Terminate" in asg.tags:
            self._keep_surplus(asg)
            self._resume(asg, "Terminate")
        return unfinished

    def _resume(self, asg: Asg, process: str, just_tagged: Collection[str] = ()) -> None:
        """AWS's reads lag behind its writes, so neither the tag nor the suspension need show."""
        if _SUSPENDED + process not in {*asg.tags, *just_tagged}:
            return
        try:
            self._asgs.call(asg, "ResumeProcesses", ScalingProcesses=[process])
        except TellUser:
            if asg.suspended(process):
                raise
        self._asgs.untag(asg, [_SUSPENDED + process])

    def _terminate_one(self, asg: Asg, instance_id: str, decrement: bool) -> bool:
        try:
            self._asgs.api.call(
                asg.region,
                "autoscaling:TerminateInstanceInAutoScalingGroup",
                InstanceId=instance_id,
                ShouldDecrementDesiredCapacity=decrement,
            )
        except TellUser as error:
            if error.reason != ErrorReason.NOT_FOUND:
                raise
            return False
        return True


def _floor(asg: Asg, keep: Collection[str]) -> int:
    """The least desired size that costs no machine, counting those that the read leaves out."""
    unlisted = set(keep) - {member.id for member in asg.members}
    return max(len(asg.live) + len(unlisted), asg.minimum)


def _protected_by_user(asg: Asg) -> str:
    ids = " ".join(member.id for member in asg.live if member.protected) or "none"
    everything = asg.config.get("NewInstancesProtectedFromScaleIn") or len(ids) > _LONGEST_TAG
    return _ALL if everything else ids
