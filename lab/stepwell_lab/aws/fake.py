"""The server, and the levers that a scenario pulls."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from werkzeug.serving import WSGIRequestHandler, make_server

from stepwell_lab.aws.account import CLUSTER, DEFAULT_IMAGE, REGION, ZONES
from stepwell_lab.aws.bucket import Bucket
from stepwell_lab.aws.fleet import Fleet
from stepwell_lab.aws.gateway import Gateway
from stepwell_lab.aws.group import Group
from stepwell_lab.aws.market import Market, Refusal, Stock
from stepwell_lab.cloud import Fault, Instance
from stepwell_lab.lag import Lag
from stepwell_providers.values import FailureCause, Taint

_HINT = "k8s.io/cluster-autoscaler/node-template"


class QuietHandler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def environment(port: int) -> dict[str, str]:
    """Points the SDK at a port on loopback, and away from the user's own AWS settings."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        # A service's own endpoint would win over the general one.
        **{
            f"AWS_ENDPOINT_URL_{service}": f"http://127.0.0.1:{port}"
            for service in ("AUTO_SCALING", "EC2", "EKS", "PRICING", "SQS")
        },
    }


class FakeAws:
    """A `FakeCloud`. Its further timings are attributes of `fleet`."""

    zones: tuple[str, ...] = ZONES

    def __init__(self, delay: float = 0.0) -> None:
        self.fleet = Fleet(delay)
        self._gateway = Gateway(self.fleet)
        self.calls = self._gateway.calls
        self.removed_by_cloud = self.fleet.removed_by_cloud
        self._timers: list[threading.Timer] = []

    def __enter__(self) -> Self:
        self._server = make_server(
            "127.0.0.1", 0, self._gateway, threaded=True, request_handler=QuietHandler
        )
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._calm()
        self._server.shutdown()
        self._server.server_close()

    @property
    def delay(self) -> float:
        return self.fleet.delay

    @delay.setter
    def delay(self, seconds: float) -> None:
        self.fleet.delay = seconds

    def environment(self) -> dict[str, str]:
        return environment(self._server.port)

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
        labels: Mapping[str, str] | None = None,
        taints: Sequence[Taint] = (),
        tags: Mapping[str, str] | None = None,
        other_types: Sequence[str] = (),
        weights: Sequence[int] = (),
        disks: Mapping[str, int] | None = None,
        interfaces: Sequence[str] = (),
        image: str = DEFAULT_IMAGE,
        capacity_block: bool = False,
        eks: bool = False,
    ) -> dict[str, Any]:
        """Labels and taints reach the kubelets, and show in EKS or as node-template tags.

        `disks` are GiB by device, `interfaces` are interface types, and `image` is an EKS amiType.
        """
        labels = labels or {}
        hints = _eks_tags(name) if eks else _template_tags(labels, taints)
        data = _template_data(disks or {}, interfaces, capacity_block)
        market = "CAPACITY_BLOCK" if capacity_block else "SPOT" if spot else "ON_DEMAND"
        policy = _policy([instance_type, *other_types], weights, spot)
        with self.fleet.now():
            account = self.fleet.account
            account.add_template(name, instance_type, data)
            config = account.add_group(name, zones or ZONES[:1], {**hints, **(tags or {})}, policy)
            config.min_size, config.max_size, config.desired_capacity = minimum, maximum, minimum
            config.capacity_rebalance = eks and spot  # EKS turns it on
            if not synchronous:
                config.put_warm_pool(0, 0, "Stopped", None)
            node_group = (
                account.add_node_group(name, market, image, labels, taints) if eks else None
            )
            self.fleet.groups[name] = Group(self.fleet, config, labels, taints, node_group, image)
        if eks:
            return {"aws": {"region": REGION, "eksNodeGroup": {"cluster": CLUSTER, "name": name}}}
        return {"aws": {"region": REGION, "autoScalingGroup": name}}

    def add_template(self, name: str) -> dict[str, Any]:
        with self.fleet.now():
            self.fleet.account.add_template(name, "m5.large", {})
        create = {"launchTemplate": name, "subnets": list(self.fleet.account.subnets.values())}
        return {"aws": {"region": REGION, "create": create}}

    def _group(self, name: str) -> Group:
        group = self.fleet.named(name)
        if group is None:
            raise KeyError(f"there is no group named {name}")
        return group

    def _market(self, name: str) -> Market:
        group = self.fleet.named(name)
        return group.market if group else self.fleet.markets[name]

    def set_stock(
        self,
        group: str,
        stock: int | None,
        *,
        zone: str = "",
        cause: FailureCause | Refusal = FailureCause.SOLD_OUT,
    ) -> None:
        with self.fleet.now():
            stocks = self._market(group).stocks
            if stock is not None:
                stocks[zone] = Stock(stock, cause)
            elif zone:
                stocks.pop(zone, None)
            else:
                stocks.clear()

    def set_silent(self, group: str, silent: bool = True) -> None:
        with self.fleet.now():
            self._market(group).silent = silent

    def set_fault(self, fault: Fault | None, *, action: str = "", times: int | None = None) -> None:
        self._gateway.set_fault(fault, action, times)

    def lag(self, group: str, *, fresh: int, stale: int) -> None:
        with self.fleet.now():
            lagging = self._group(group)
            lagging.lag = Lag(lagging.listing(), fresh, stale)

    def set_updating(self, group: str, updating: bool = True, *, surge: int = 0) -> None:
        """The desired size is `surge` higher while the roll lasts."""
        with self.fleet.now():
            self._group(group).roll(updating, surge)

    def change_template(self, group: str) -> None:
        with self.fleet.now():
            self._group(group).change_template()

    def use_version(self, group: str, version: str) -> None:
        with self.fleet.now():
            self._group(group).use_version(version)

    def limit_rate(
        self, per_second: float | None, burst: int = 1, *, retry_after: int | None = None
    ) -> None:
        """Throttle Auto Scaling calls, whatever their group. None lifts the limit."""
        bucket = None if per_second is None else Bucket(per_second, burst, retry_after)
        with self.fleet.now():
            self._gateway.bucket = bucket

    def set_desired(self, group: str, desired: int) -> None:
        with self.fleet.now():
            self._group(group).config.desired_capacity = desired

    def desired(self, group: str) -> int:
        with self.fleet.now():
            return int(self._group(group).config.desired_capacity)

    def instances(self, group: str | None = None) -> list[Instance]:
        with self.fleet.now():
            groups = self.fleet.groups.values() if group is None else [self.fleet.named(group)]
            return [member.instance for each in groups if each for member in each.live.values()]

    def launched(self, group: str | None = None) -> int:
        with self.fleet.now():
            return self.fleet.launched[group]

    def land(self, group: str, count: int = 1) -> None:
        """Deliver launches that were already under way, whatever is desired by now."""
        with self.fleet.now() as now:
            market = self._market(group)
            stocks, market.stocks = market.stocks, {}
            self._group(group).fill(count, now)
            market.stocks = stocks

    def before(self, operation: str, race: Callable[[], object]) -> None:
        """Run `race` once, between the next such call's arrival and its effect."""
        self._gateway.races[operation] = race

    def interrupt(self, provider_id: str, *, notice: float | None) -> None:
        if notice is None:
            self._reclaim(provider_id)
            return
        self._publish("EC2 Spot Instance Interruption Warning", provider_id, "terminate")
        timer = threading.Timer(notice, self._reclaim, (provider_id,))
        timer.daemon = True
        timer.start()
        self._timers.append(timer)

    def recommend_rebalance(self, provider_id: str) -> None:
        """With Capacity Rebalancing, the group launches a replacement above its desired size."""
        self._publish("EC2 Instance Rebalance Recommendation", provider_id)
        with self.fleet.now():
            if found := self.fleet.find(_instance_id(provider_id)):
                group, member = found
                member.at_risk = bool(group.config.capacity_rebalance)

    def reclaim_reservation(self, provider_id: str) -> None:
        """Warn that the owner of an interruptible reservation wants the machine back."""
        kind = "EC2 Capacity Reservation Instance Interruption Warning"
        self._publish(kind, provider_id, "terminate")

    def schedule_retirement(self, *provider_ids: str) -> None:
        detail = {
            "service": "EC2",
            "eventTypeCategory": "scheduledChange",
            "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
            "affectedEntities": [{"entityValue": _instance_id(each)} for each in provider_ids],
        }
        with self.fleet.now():
            self.fleet.account.publish("AWS Health Event", detail, source="aws.health")

    def _publish(self, kind: str, provider_id: str, action: str = "") -> None:
        detail = {"instance-id": _instance_id(provider_id)}
        with self.fleet.now():
            self.fleet.account.publish(
                kind, detail | ({"instance-action": action} if action else {})
            )

    def _reclaim(self, provider_id: str) -> None:
        with self.fleet.now() as now:
            if found := self.fleet.find(_instance_id(provider_id)):
                found[0].remove(found[1], now)

    def interruption_queue(self) -> str:
        with self.fleet.now():
            return self.fleet.account.add_queue()

    def resources(self) -> list[str]:
        with self.fleet.now():
            return sorted([*self.fleet.groups, *self.fleet.account.ec2.launch_template_name_to_ids])

    def reset(self) -> None:
        self._calm()
        with self.fleet.now():
            self.fleet.clear()
            self.calls.clear()

    def _calm(self) -> None:
        self._gateway.set_fault(None)
        self._gateway.races.clear()
        self.limit_rate(None)
        while self._timers:
            self._timers.pop().cancel()


def _instance_id(provider_id: str) -> str:
    return provider_id.rpartition("/")[2]


def _eks_tags(name: str) -> dict[str, str]:
    return {"eks:cluster-name": CLUSTER, "eks:nodegroup-name": name}


def _template_tags(labels: Mapping[str, str], taints: Sequence[Taint]) -> dict[str, str]:
    return {
        **{f"{_HINT}/label/{key}": value for key, value in labels.items()},
        **{f"{_HINT}/taint/{key}": f"{value}:{effect}" for key, value, effect in taints},
    }


def _template_data(
    disks: Mapping[str, int], interfaces: Sequence[str], capacity_block: bool
) -> dict[str, Any]:
    data = {
        "BlockDeviceMappings": [
            {"DeviceName": device, "Ebs": {"VolumeSize": gib}} for device, gib in disks.items()
        ],
        "NetworkInterfaces": [
            {"NetworkCardIndex": card, "InterfaceType": kind}
            for card, kind in enumerate(interfaces)
        ],
        "InstanceMarketOptions": {"MarketType": "capacity-block"} if capacity_block else {},
    }
    return {key: value for key, value in data.items() if value}


def _policy(types: Sequence[str], weights: Sequence[int], spot: bool) -> dict[str, Any] | None:
    if len(types) == 1 and not weights and not spot:
        return None
    overrides = [{"InstanceType": each} for each in types]
    for override, weight in zip(overrides, weights, strict=False):
        override["WeightedCapacity"] = str(weight)
    return {
        "LaunchTemplate": {"Overrides": overrides},
        "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 0 if spot else 100},
    }
