"""Stand-ins for the kubelets of a fake cloud's machines, and for its cloud controller.

No container runs: a bound pod is reported Running, and a deleted one stopped.
"""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

from stepwell_lab import nodes
from stepwell_lab.agenda import Agenda
from stepwell_lab.api import Api, ApiError, Object
from stepwell_lab.cloud import FakeCloud, Instance
from stepwell_lab.devices import resource_slice
from stepwell_lab.nodes import Boot

_POLL = 0.1
_HEARTBEAT = 300.0  # as often as a kubelet reports a status that has not changed


class Loss(NamedTuple):
    """A machine that went with pods on it."""

    node: str
    group: str
    pods: tuple[str, ...]  # as namespace/name


@dataclass(slots=True)
class _Machine:
    instance: Instance
    boot: Boot
    ready_delay: float
    alive: bool = True
    hung: bool = False  # its kubelet does nothing more
    uid: str = ""  # its Node's, once registered


class Kubelets:
    """A context manager. Pods bound to Nodes that a test made by hand run too."""

    def __init__(self, api: Api, cloud: FakeCloud, seed: int = 0) -> None:
        self.losses: list[Loss] = []
        self.errors: list[Exception] = []  # from the background, such as a Node that was refused
        self._api, self._cloud = api, cloud
        self._random = random.Random(seed)
        self._changes: dict[str | None, dict[str, Any]] = {}
        self._machines: dict[str, _Machine] = {}  # the latest of each node name, dead or alive
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._agenda = Agenda(self.errors.append)
        self._agenda.after(0, self._follow_cloud)
        for watch in (
            partial(self._watch, "Pod", self._on_pod, fieldSelector="spec.nodeName!="),
            partial(self._watch, "Node", self._on_node),
        ):
            threading.Thread(target=watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()  # each watch ends at its next event
        self._agenda.close()

    def configure(self, group: str | None = None, **boot: Any) -> None:
        """Change fields of `Boot` for machines yet to launch: one group's, or else all."""
        replace(Boot(), **boot)  # a misspelt field fails here and not in the background
        self._changes[group] = {**self._changes.get(group, {}), **boot}

    def group_of(self, node: str) -> str | None:
        machine = self._machines.get(node)
        return machine.instance.group if machine else None

    def set_ready(self, node: str, ready: bool) -> None:
        self._report(node, nodes.readiness(ready))

    def hang(self, node: str) -> None:
        """The machine runs on with no kubelet, so that none of its pods starts or stops.

        The node controller's periodic search is off, so this reports what that would find.
        """
        self._machines[node].hung = True
        self.set_ready(node, False)
        for pod in self._pods_on(self._machines[node]):
            unready = {"conditions": [{"type": "Ready", "status": "False"}]}
            self._update("Pod", pod["metadata"], unready)

    def restart(self, node: str) -> None:
        """Zero every extended resource, as a restarted kubelet does. Only devices come back."""
        capacity = self._api.get("Node", node)["status"]["capacity"]
        zeros = {name: "0" for name in capacity if nodes.is_extended(name)}
        self._report(node, {"capacity": zeros, "allocatable": zeros})
        machine = self._machines[node]
        self._step(machine.boot.device_delay, self._show_devices, machine)

    def _follow_cloud(self) -> None:
        live = {instance.node_name: instance for instance in self._cloud.instances()}
        for name, machine in self._machines.items():
            # GCP makes a lost machine again under the same name.
            current = live.get(name)
            replaced = current is None or current.launched_at != machine.instance.launched_at
            if machine.alive and replaced:
                machine.alive = False
                self._agenda.after(0, partial(self._lose, machine))
        for name, instance in live.items():
            if name not in self._machines or not self._machines[name].alive:
                self._boot(instance)
        self._agenda.after(_POLL, self._follow_cloud)

    def _boot(self, instance: Instance) -> None:
        boot = Boot(**{**self._changes.get(None, {}), **self._changes.get(instance.group, {})})
        join_delay = boot.join_delay + self._random.uniform(0, boot.join_spread)
        ready_delay = boot.ready_delay + self._random.uniform(0, boot.ready_spread)
        machine = self._machines[instance.node_name] = _Machine(instance, boot, ready_delay)
        if boot.joins and instance.zone not in boot.dead_zones:
            self._step(instance.launched_at + join_delay - time.time(), self._register, machine)

    def _step(self, delay: float, step: Callable[[_Machine], None], machine: _Machine) -> None:
        self._agenda.after(delay, lambda: step(machine) if machine.alive else None)

    def _register(self, machine: _Machine) -> None:
        node = nodes.new_node(machine.instance, machine.boot)
        launch = {"lab.stepwell.dev/launched-at": str(machine.instance.launched_at)}
        node["metadata"]["annotations"] = launch
        try:
            registered = self._api.create(node)
        except ApiError as error:
            if error.status != 409:
                raise
            # Ours, if a restart of the API server lost the reply. A predecessor's will soon go.
            name = f"metadata.name={machine.instance.node_name}"
            found = self._api.list("Node", fieldSelector=name)
            if not (found and launch.items() <= found[0]["metadata"]["annotations"].items()):
                raise
            registered = found[0]
        machine.uid = registered["metadata"]["uid"]
        if not machine.alive:
            self._agenda.after(0, partial(self._remove, machine))
        self._step(0, self._mirror_static_pods, machine)
        self._step(machine.ready_delay, self._turn_ready, machine)

    def _mirror_static_pods(self, machine: _Machine) -> None:
        for pod in nodes.mirror_pods(machine.instance, machine.uid):
            _unless_changed(partial(self._api.create, pod))

    def _turn_ready(self, machine: _Machine) -> None:
        status = nodes.readiness(True)
        if machine.boot.device_delay:
            self._step(machine.boot.device_delay, self._show_devices, machine)
        else:
            status |= nodes.resources(machine.instance, machine.boot, extended=True)
        self._report(machine.instance.node_name, status)
        if machine.boot.slices:
            self._step(machine.boot.device_delay, self._publish_slices, machine)
        if machine.instance.attach_limits:
            self._step(machine.boot.device_delay, self._show_attach_limits, machine)
        if machine.boot.initialize_delay is not None:
            self._step(machine.boot.initialize_delay, self._initialize, machine)
        self._step(_HEARTBEAT, self._beat, machine)

    def _initialize(self, machine: _Machine) -> None:
        name = machine.instance.node_name
        node = self._api.get("Node", name)
        self._api.patch("Node", name, nodes.initialization(node, machine.instance, machine.boot))

    def _show_attach_limits(self, machine: _Machine) -> None:
        self._api.apply(nodes.csi_node(machine.instance, machine.uid))

    def _show_devices(self, machine: _Machine) -> None:
        devices = nodes.resources(machine.instance, machine.boot, extended=True)
        self._report(machine.instance.node_name, devices)

    def _publish_slices(self, machine: _Machine) -> None:
        name = machine.instance.node_name
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": machine.uid}
        for driver, published in (machine.boot.slices or {}).items():
            body = resource_slice(name, driver, published)
            body["metadata"]["ownerReferences"] = [owner]
            self._api.apply(body)

    def _beat(self, machine: _Machine) -> None:
        self._report(machine.instance.node_name, nodes.heartbeat())
        self._step(_HEARTBEAT, self._beat, machine)

    def _lose(self, machine: _Machine) -> None:
        if not machine.uid:
            return
        instance = machine.instance
        busy = [pod["metadata"] for pod in self._pods_on(machine) if nodes.is_workload(pod)]
        if busy and not machine.hung:
            names = tuple(f"{pod['namespace']}/{pod['name']}" for pod in busy)
            self.losses.append(Loss(instance.node_name, instance.group, names))
        self._agenda.after(machine.boot.leave_delay, partial(self._remove, machine))

    def _remove(self, machine: _Machine) -> None:
        """What the Node owns goes first, as a successor of the same name may register at once."""
        name = machine.instance.node_name
        if machine.instance.attach_limits:
            self._api.delete("CSINode", name)
        for pod in nodes.mirror_pods(machine.instance, machine.uid):
            self._api.delete("Pod", pod["metadata"]["name"], "kube-system", gracePeriodSeconds=0)
        self._delete("Node", {"name": name, "uid": machine.uid})
        machine.uid = ""
        for pod in self._pods_on(machine):
            if not nodes.is_mirror(pod):
                self._delete("Pod", pod["metadata"])

    def _pods_on(self, machine: _Machine) -> list[Object]:
        selector = f"spec.nodeName={machine.instance.node_name}"
        return self._api.list("Pod", fieldSelector=selector, resourceVersion="0")

    def _watch(self, kind: str, handle: Callable[[Object], None], **query: str) -> None:
        while not self._closed.is_set():
            with suppress(ApiError):
                for event, thing in self._api.watch(kind, **query):
                    if self._closed.is_set():
                        return
                    if event != "DELETED":
                        handle(thing)
            self._closed.wait(0.2)

    def _on_pod(self, pod: Object) -> None:
        metadata = pod["metadata"]
        machine = self._machines.get(pod["spec"]["nodeName"])
        stop = partial(self._delete, "Pod", metadata)
        if machine and not machine.alive:
            if not machine.uid:  # bound just as its Node went
                self._agenda.after(0, stop)
        elif machine and machine.hung:
            return
        elif metadata.get("deletionGracePeriodSeconds"):
            self._agenda.after(machine.boot.pod_stop_delay if machine else 0, stop)
        elif pod["status"]["phase"] == "Pending":
            start = partial(self._update, "Pod", metadata, nodes.running(pod))
            self._agenda.after(machine.boot.pod_ready_delay if machine else 0, start)

    def _on_node(self, node: Object) -> None:
        """Make allocatable follow what others put into capacity, as a kubelet does."""
        if node["metadata"]["name"] not in self._machines:
            return
        capacity, allocatable = node["status"]["capacity"], node["status"]["allocatable"]
        changes = {
            name: capacity.get(name)
            for name in filter(nodes.is_extended, capacity | allocatable)
            if capacity.get(name) != allocatable.get(name)
        }
        if changes:
            status = {"allocatable": changes}
            self._agenda.after(0, partial(self._update, "Node", node["metadata"], status))

    def _report(self, node: str, status: Object) -> None:
        self._api.patch("Node", node, {"status": status}, subresource="status", style="strategic")

    def _update(self, kind: str, metadata: Object, status: Object) -> None:
        """Write a status unless the object has changed, in which case the watch brings it again."""
        name, namespace = metadata["name"], metadata.get("namespace", "")
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        _unless_changed(
            lambda: self._api.patch(
                kind, name, patch, namespace, subresource="status", style="strategic"
            )
        )

    def _delete(self, kind: str, metadata: Object) -> None:
        name, namespace = metadata["name"], metadata.get("namespace", "")
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        _unless_changed(lambda: self._api.delete(kind, name, namespace, **options))


def _unless_changed(write: Callable[[], object]) -> None:
    try:
        write()
    except ApiError as error:
        if error.status != 409:
            raise
