"""A cluster and a cloud in virtual time: all that Stepwell acts on, and nothing of Stepwell."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import CRITICAL
from random import Random

import structlog

from stepwell.manifests.errors import BadObject
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.provenance import FILES
from stepwell.offline.errors import BadInput
from stepwell.offline.groups import Described, describe_group
from stepwell.simulator.api_server import ApiServer
from stepwell.simulator.clock import VirtualClock
from stepwell.simulator.cloud import SimCloud
from stepwell.simulator.cluster import Delays
from stepwell.simulator.kubelets import Kubelets
from stepwell.simulator.machines import cloud_group
from stepwell.simulator.spot_market import SpotMarket
from stepwell.simulator.values import Conditions, Objects
from stepwell.simulator.workloads import SimWorkloads

# A simulation starts with no node, pod or volume, whatever the files hold.
_LOADED = (
    Kind.NODE_GROUP,
    Kind.NODE_BUDGET,
    Kind.NAMESPACE,
    Kind.PRIORITY_CLASS,
    Kind.RUNTIME_CLASS,
    Kind.DAEMON_SET,
    Kind.DISRUPTION_BUDGET,
    Kind.LIMIT_RANGE,
    Kind.POD_GROUP,
    Kind.VOLCANO_POD_GROUP,
)


class World:
    cloud_type = SimCloud

    def __init__(self, objects: Objects, conditions: Conditions, delays: Delays) -> None:
        """Raises BadInput that names the object."""
        self.clock = clock = VirtualClock()
        self.delays = delays
        self.api = ApiServer(clock)
        self.spot_market = SpotMarket(conditions)
        self.workloads = SimWorkloads(clock, self.api, delays, Random(f"{conditions.seed}/ties"))
        self.kubelets = Kubelets(clock, self.api, self.workloads, delays)
        self.cloud = self.cloud_type(clock, self.kubelets, self.spot_market)
        self.groups: dict[str, Described] = {}
        self._load(objects)

    def _load(self, objects: Objects) -> None:
        checked = Inventory(FILES)
        for kind, body in objects:
            if kind not in _LOADED:
                continue
            given = body.get("metadata") or {}
            metadata = {k: given[k] for k in ("name", "labels", "annotations") if given.get(k)}
            if kind.namespaced:
                metadata["namespace"] = given.get("namespace") or "default"
            try:
                checked.put(kind, body)
                if kind is Kind.NODE_GROUP:
                    self.groups[given["name"]] = describe_group(body)
            except (BadObject, BadInput) as error:
                raise BadInput(f"{kind.kind} {given.get('name')}: {error}") from None
            self.api.create(kind, {**body, "metadata": metadata, "status": {}})
        for described in self.groups.values():
            self.cloud.add(cloud_group(described))
        for daemon_set in checked.snapshot().daemon_sets:
            self.workloads.run_everywhere(daemon_set)


@contextmanager
def quiet_logs() -> Iterator[None]:
    before = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(CRITICAL))
    try:
        yield
    finally:
        structlog.configure(**before)
