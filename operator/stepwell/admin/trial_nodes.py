"""The Nodes that join during a trial: finding them, and keeping pods off them."""

from collections.abc import Sequence
from contextlib import suppress

from stepwell.core.model.nodes import Node
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.kube.client import Client
from stepwell.kube.errors import ApiError, NotFound
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell_providers.contract import RetryLater
from stepwell_providers.values import Machine

_NOBODY = "stepwell-verify.invalid"  # the name of no Node, for trying the user's rights


class TrialNodes:
    def __init__(self, api: Client) -> None:
        """Raises Refused, before anything is bought, unless the user may do all that is needed."""
        self._api = api
        self._known = api.names(Kind.NODE).keys()
        self._read(_NOBODY)
        # Rights are checked before the name is looked up.
        with suppress(NotFound):
            api.get(Kind.CSI_NODE, _NOBODY)
        with suppress(NotFound):
            self._cordon(_NOBODY)

    def cordon(self, machines: Sequence[Machine]) -> NodeIndex:
        """Cordon these machines' Nodes. Returns each Node that is new since the start."""
        newcomers = self._newcomers()
        open_ones = [node for m in machines for node in newcomers.nodes_of(m) if not node.cordoned]
        for node in open_ones:
            self._cordon(node.name)
        return self._newcomers() if open_ones else newcomers  # a pod may have come meanwhile

    def find_busy(self, machines: Sequence[Machine]) -> list[Machine]:
        """A Node that names no machine could be that of any machine that has none."""
        try:
            nodes = self.cordon(machines)
        except ApiError as error:
            raise RetryLater(f"cannot tell whether pods run there: {error}") from error
        return [
            machine
            for machine in machines
            if any(node.workloads for node in nodes.nodes_of(machine) or nodes.strangers(machine))
        ]

    def _newcomers(self) -> NodeIndex:
        names = self._api.names(Kind.NODE)
        nodes = (self._read(name) for uid, name in names.items() if uid not in self._known)
        return NodeIndex([node for node in nodes if node])

    def _read(self, name: str) -> Node | None:
        inventory = Inventory()
        for pod in self._api.list(Kind.POD, f"spec.nodeName={name}"):
            inventory.put(Kind.POD, pod)
        for kind in (Kind.NODE, Kind.CSI_NODE):
            with suppress(NotFound):
                inventory.put(kind, self._api.get(kind, name))
        return inventory.node(name)

    def _cordon(self, name: str) -> None:
        self._api.patch(Kind.NODE, name, {"spec": {"unschedulable": True}})
