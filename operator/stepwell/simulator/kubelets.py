"""Turns machines into Nodes, and takes the Nodes away when the machines end."""

from functools import partial

from stepwell.core.model.resources import has_accelerator
from stepwell.core.model.selectors import HOSTNAME
from stepwell.manifests.kinds import Kind
from stepwell.manifests.patches import taint_body
from stepwell.manifests.quantity import format_list
from stepwell.manifests.wire import Json, rfc3339
from stepwell.simulator.api_server import ApiServer
from stepwell.simulator.clock import VirtualClock
from stepwell.simulator.cluster import Delays
from stepwell.simulator.machines import SimMachine
from stepwell.simulator.workloads import SimWorkloads
from stepwell_providers.values import Taint

_NOT_READY = Taint("node.kubernetes.io/not-ready")
# The share of a boot that has passed when the kubelet registers.
_REGISTERS_AT = 0.75


class Kubelets:
    def __init__(
        self, clock: VirtualClock, api: ApiServer, workloads: SimWorkloads, delays: Delays
    ) -> None:
        self._clock, self._api, self._workloads, self._delays = clock, api, workloads, delays

    def boot(self, machine: SimMachine, seconds: float) -> None:
        self._clock.after(seconds * _REGISTERS_AT, partial(self._register, machine))
        self._clock.after(seconds, partial(self.set_ready, machine, True))
        self._clock.after(seconds + self._delays.devices, partial(self._finish, machine))

    def warn(self, machine: SimMachine) -> None:
        if host := self._workloads.hosts.get(machine.name):
            host.warned = True

    def stop(self, machine: SimMachine) -> None:
        if host := self._workloads.hosts.get(machine.name):
            self._workloads.lose(host)
            delete = partial(self._api.delete, Kind.NODE, machine.name)
            self._clock.after(self._delays.node_removal, delete)

    def set_ready(self, machine: SimMachine, ready: bool) -> None:
        if machine.ended_at is None:
            taints = self._taints_but(machine, (_NOT_READY,))
            taints += [] if ready else [taint_body(_NOT_READY)]
            conditions = self._api.get(Kind.NODE, machine.name)["status"]["conditions"]
            others = [condition for condition in conditions if condition["type"] != "Ready"]
            patch = {"spec": {"taints": taints}, "status": self._status(ready, *others)}
            self._api.patch(Kind.NODE, machine.name, patch)

    def _register(self, machine: SimMachine) -> None:
        if machine.ended_at is not None:
            return
        group, listing = machine.group, machine.listing
        zones = dict.fromkeys(group.description.zone_labels, listing.zone)
        labels = {**group.labels, **zones, HOSTNAME: machine.name}
        taints = [taint_body(t) for t in (*group.taints, *group.startup_taints, _NOT_READY)]
        shown = {k: n for k, n in group.allocatable.items() if not has_accelerator({k: n})}
        node = {
            "metadata": {"name": machine.name, "labels": labels},
            "spec": {"providerID": listing.provider_id, "taints": taints},
            "status": self._status(ready=False) | {"allocatable": format_list(shown)},
        }
        self._api.create(Kind.NODE, node)
        if machine.interrupted:
            self.warn(machine)

    def _finish(self, machine: SimMachine) -> None:
        if machine.ended_at is None:
            group = machine.group
            spec = {"taints": self._taints_but(machine, group.startup_taints)}
            status = {"allocatable": format_list(group.allocatable)}
            self._api.patch(Kind.NODE, machine.name, {"spec": spec, "status": status})

    def _taints_but(self, machine: SimMachine, lifted: tuple[Taint, ...]) -> list[Json]:
        taints = self._workloads.hosts[machine.name].node.taints
        return [taint_body(taint) for taint in taints if taint not in lifted]

    def _status(self, ready: bool, *others: Json) -> Json:
        since = rfc3339(self._clock.now)
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": since}
        return {"conditions": [condition, *others]}
