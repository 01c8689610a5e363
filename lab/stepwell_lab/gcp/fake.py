"""The controls of the fake: `FakeCloud`, and a few that only GCP has."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from stepwell_lab.cloud import Call, Fault, Instance
from stepwell_lab.gcp import errors, gke, templates
from stepwell_lab.gcp.errors import LaunchError, Refusal
from stepwell_lab.gcp.project import PROJECT, REGION, ROOT, ZONES, Delays, Manager, Project, Stock
from stepwell_lab.gcp.rest import Request, Rest, Route
from stepwell_lab.gcp.server import Server
from stepwell_lab.gcp.templates import CLUSTER, GKE, Json, NodeConfig
from stepwell_lab.lag import Lag
from stepwell_providers.values import FailureCause


@dataclass
class _Spoiler:
    fault: Fault
    times: int | None


@dataclass
class _RateLimit:
    per_second: float
    burst: int
    tokens: float
    filled_at: float

    def admits(self, now: float) -> bool:
        earned = max(now - self.filled_at, 0) * self.per_second
        self.tokens, self.filled_at = min(self.burst, self.tokens + earned), now
        if self.tokens < 1:
            return False
        self.tokens -= 1
        return True


class FakeGcp:
    zones: tuple[str, ...] = ZONES

    def __init__(self, delay: float = 0.0) -> None:
        self._lock = threading.Condition()
        self._project = Project()
        self._project.delay = delay
        self.rest = Rest(self._project)
        self.calls: list[Call] = []
        self.permissions: set[str] = set()  # every one that a call has needed
        self.retry_after = 0  # the seconds that a throttled call is told to wait
        self._rate_limit: _RateLimit | None = None
        self.removed_by_cloud = self._project.removed_by_cloud
        self._spoilers: dict[str, _Spoiler] = {}
        self._cleared = 0  # how often faults were cleared, which frees the calls that hang

    def __enter__(self) -> Self:
        self._server = Server(self._answer)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.set_fault(None)
        self._server.shutdown()
        self._server.server_close()

    @property
    def delay(self) -> float:
        return self._project.delay

    @delay.setter
    def delay(self, seconds: float) -> None:
        self._project.delay = seconds

    @contextmanager
    def edit(self) -> Iterator[Project]:
        """The project as it is now, to read or change as someone at the console would."""
        with self._lock:
            self._project.advance()
            yield self._project

    def environment(self) -> dict[str, str]:
        # For a loopback endpoint the provider uses no credentials, so it looks for none.
        endpoint = f"http://127.0.0.1:{self._server.server_port}/compute/v1/"
        return {"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": endpoint, "NO_GCE_CHECK": "true"}

    def add_group(
        self,
        name: str,
        instance_type: str,
        *,
        spot: bool = False,
        zones: Sequence[str] = (),
        minimum: int = 0,
        maximum: int = 1000,
        synchronous: bool = True,
        kind: Literal["zonal", "regional", "pool"] | None = None,
        **node_config: Any,
    ) -> Json:
        """By default a zonal group or, in several zones, a GKE node pool.

        Bounds go where Compute Engine keeps them: in an autoscaler, which is switched off.
        """
        zones = tuple(zones) or ZONES[:1]
        kind = kind or ("pool" if len(zones) > 1 else "zonal")
        config = NodeConfig(spot, **node_config)
        if kind == "pool":
            config = replace(config, labels={**config.labels, f"{GKE}nodepool": name})
        with self.edit() as project:
            properties = templates.properties(project.machine_types[instance_type], config)
            spec: Json = {"zone": zones[0], "instanceGroup": name}
            if kind == "pool":
                for zone in zones:
                    gke.add_zone(project, name, zone, properties)
                spec = {"region": REGION, "gkeNodePool": {"cluster": CLUSTER, "name": name}}
            elif kind == "regional":
                manager = project.add_group(f"regions/{REGION}", name, name, zones, properties)
                places = [{"zone": f"{ROOT}/zones/{zone}"} for zone in zones]
                manager.body["distributionPolicy"] = {"zones": places, "targetShape": "EVEN"}
                manager.body["updatePolicy"]["instanceRedistributionType"] = "PROACTIVE"
                spec = {"region": REGION, "instanceGroup": name}
            else:
                project.add_group(f"zones/{zones[0]}", name, name, zones[:1], properties)
            if (minimum, maximum) != (0, 1000):
                self._bound(project.of_group(name), minimum, maximum)
        return {"gcp": {"project": PROJECT, **spec}}

    def _bound(self, managers: list[Manager], minimum: int, maximum: int) -> None:
        for index, manager in enumerate(managers):
            manager.autoscaler = {
                "mode": "OFF",
                "minNumReplicas": len(range(index, minimum, len(managers))),
                "maxNumReplicas": len(range(index, maximum, len(managers))),
            }
        self._project.resize(managers, minimum)

    def add_template(self, name: str) -> Json:
        with self.edit() as project:
            properties = templates.properties(project.machine_types["e2-standard-2"], NodeConfig())
            project.add_template(f"global/instanceTemplates/{name}", {"properties": properties})
        return {"gcp": {"project": PROJECT, "region": REGION, "create": {"instanceTemplate": name}}}

    def set_stock(
        self,
        group: str,
        stock: int | None,
        *,
        zone: str = "",
        cause: FailureCause = FailureCause.SOLD_OUT,
        error: LaunchError | None = None,
    ) -> None:
        """`error` takes the place of the cause's usual one."""
        error = error or errors.BY_CAUSE.get(cause, errors.INTERNAL)
        with self.edit() as project:
            if stock is None:
                project.stock.pop((group, zone), None)
            else:
                project.stock[group, zone] = Stock(stock, error)
            if stock != 0:
                project.retry_soon(group)

    def set_delays(self, zone: str, *, provisioning: float = 0, staging: float = 0) -> None:
        """Give one zone's next launches their own pace, in place of `delay`."""
        with self.edit() as project:
            project.delays[zone] = Delays(provisioning, staging)

    def set_silent(self, group: str, silent: bool = True) -> None:
        with self.edit() as project:
            (project.silent.add if silent else project.silent.discard)(group)

    def set_fault(self, fault: Fault | None, *, action: str = "", times: int | None = None) -> None:
        with self._lock:
            if fault is not None:
                self._spoilers[action] = _Spoiler(fault, times)
                return
            self._spoilers = {a: s for a, s in self._spoilers.items() if action not in a}
            self._cleared += 1
            self._lock.notify_all()

    def limit_rate(self, per_second: float | None, burst: int = 1) -> None:
        """Throttle calls beyond one allowance, which all of them share. None lifts it."""
        with self._lock:
            self._rate_limit = None
            if per_second is not None:
                self._rate_limit = _RateLimit(per_second, burst, burst, time.time())

    def lag(self, group: str, *, fresh: int, stale: int) -> None:
        with self.edit() as project:
            for manager in project.of_group(group):
                past = {name: replace(member) for name, member in manager.members.items()}
                manager.lag = Lag(past, fresh, stale)

    def set_updating(
        self, group: str, updating: bool = True, *, surge: int = 0, keeps_image: bool = False
    ) -> None:
        """A roll adds `surge` machines while it lasts. Most of GKE's change the node image."""
        with self.edit() as project:
            managers = project.of_group(group)
            for manager in managers:
                if updating:
                    _begin_roll(project, manager, keeps_image=keeps_image)
                else:
                    _end_roll(project, manager)
            for number in range(surge if updating else 0):
                project.create(managers[number % len(managers)]).is_surge = True

    def change_template(self, group: str) -> None:
        with self.edit() as project:
            for manager in project.of_group(group):
                gke.swap_template(project, manager)

    def set_desired(self, group: str, desired: int) -> None:
        with self.edit() as project:
            project.resize(project.of_group(group), desired)

    def desired(self, group: str) -> int:
        with self.edit() as project:
            return sum(len(manager.wanted) for manager in project.of_group(group))

    def instances(self, group: str | None = None) -> list[Instance]:
        with self.edit() as project:
            return [vm for manager in project.of_group(group) for vm in manager.running]

    def launched(self, group: str | None = None) -> int:
        with self.edit() as project:
            return project.launched.total() if group is None else project.launched[group]

    def interrupt(self, provider_id: str, *, notice: float | None) -> None:
        """Only the guest hears the warning. The group then recreates the VM under its old name."""
        with self.edit() as project:
            members = (member for manager in project.of_group(None) for member in manager.wanted)
            live = {member.vm.provider_id: member for member in members if member.vm}
            live[provider_id].due = time.time() + (notice or 0)
            project.advance()

    def interruption_queue(self) -> str | None:
        return None

    def resources(self) -> list[str]:
        with self.edit() as project:
            groups = {manager.group for manager in project.managers.values()}
            return sorted([*groups, *(template["name"] for template in project.templates.values())])

    def reset(self) -> None:
        with self._lock:
            self.set_fault(None)
            delay, self._project = self.delay, Project()
            self.delay = delay
            self.rest = Rest(self._project)
            self.removed_by_cloud = self._project.removed_by_cloud
            self.calls.clear()
            self.permissions.clear()
            self.retry_after, self._rate_limit = 0, None

    def _answer(self, request: Request) -> Json:
        arrived = time.time()
        with self.edit() as project:
            route = self.rest.route(request)
            manager = project.managers.get(request.path)
            group = manager.group if manager else request.body.get("baseInstanceName", "")
            buys = request.verb == "createInstances"
            self.calls.append(Call(arrived, route.permission, group, route.write, buys))
            self.permissions |= {route.permission, *route.also_needs}
            fault = self._next_fault(route)
            if fault is None:
                return self.rest.answer(route, request)
            if fault == "throttle":
                raise Refusal(403, "rateLimitExceeded", "Rate Limit Exceeded", self.retry_after)
            if fault == "forbid":
                raise Refusal(403, "forbidden", f"Required '{route.permission}' permission")
            if fault == "lose-reply":
                self.rest.answer(route, request)
            if fault == "hang":
                cleared = self._cleared
                self._lock.wait_for(lambda: self._cleared != cleared)
            raise errors.unavailable()

    def _next_fault(self, route: Route) -> Fault | None:
        if self._rate_limit and not self._rate_limit.admits(time.time()):
            return "throttle"
        for action, spoiler in self._spoilers.items():
            if action in route.permission and spoiler.times != 0:
                spoiler.times = spoiler.times and spoiler.times - 1
                return spoiler.fault
        return None


def _begin_roll(project: Project, manager: Manager, *, keeps_image: bool) -> None:
    if manager.is_gke:
        disk = gke.swap_template(project, manager)["disks"][0]["initializeParams"]
        disk["sourceImage"] += "" if keeps_image else "-next"
    else:
        manager.rolling = True
        manager.body["updatePolicy"]["type"] = "PROACTIVE"


def _end_roll(project: Project, manager: Manager) -> None:
    manager.rolling = False
    manager.body["updatePolicy"]["type"] = "OPPORTUNISTIC"
    for member in manager.wanted:
        member.template = manager.template
        if member.is_surge:
            project.delete(member)
