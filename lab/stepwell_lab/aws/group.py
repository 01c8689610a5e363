"""An Auto Scaling group as time passes: it launches late, runs short and picks victims."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from stepwell_lab.aws.account import DEFAULT_IMAGE
from stepwell_lab.aws.kubelet import LaunchSpec, boot
from stepwell_lab.aws.market import Market, Refusal
from stepwell_lab.aws.region import Region
from stepwell_lab.cloud import Instance
from stepwell_lab.lag import Lag
from stepwell_providers.values import Taint


@dataclass
class Member:
    instance: Instance
    version: int
    protected: bool
    in_service_at: float
    gone_at: float | None = None
    at_risk: bool = False  # Capacity Rebalancing is replacing it

    @property
    def id(self) -> str:
        return self.instance.provider_id.rpartition("/")[2]

    def state(self, now: float) -> str:
        if self.gone_at is not None:
            return "Terminating"
        return "InService" if now >= self.in_service_at else "Pending"


class Listing(NamedTuple):
    desired: int
    members: list[Member]


@dataclass
class Activity:
    at: float
    status: str
    description: str
    zone: str
    message: str = ""


@dataclass
class Group:
    region: Region
    config: Any  # moto's group
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    node_group: Any = None  # moto's EKS node group
    image: str = DEFAULT_IMAGE
    refreshing: bool = False
    surge: int = 0  # what a running update has added to the desired and the maximum size
    live: dict[str, Member] = field(default_factory=dict)
    leaving: list[Member] = field(default_factory=list)
    activities: list[Activity] = field(default_factory=list)
    due: list[float] = field(default_factory=list)  # when each unfilled machine is next tried
    lag: Lag[Listing] | None = None

    @property
    def name(self) -> str:
        return str(self.config.name)

    @property
    def alias(self) -> str:
        """A created group also goes by its NodeGroup's name, which a scenario knows beforehand."""
        tags = {tag["Key"]: tag.get("Value", "") for tag in self.config.tags}
        return str(tags.get("stepwell.dev/node-group", self.name))

    @property
    def market(self) -> Market:
        return self.region.markets[self.alias]

    @property
    def template(self) -> Any:
        return self.config.ec2_launch_template.get_version(self.config.launch_template_version)

    @property
    def _overrides(self) -> list[dict[str, str]]:
        policy = self.config.mixed_instances_policy
        return list(policy["LaunchTemplate"]["Overrides"]) if policy else []

    @property
    def instance_types(self) -> list[str]:
        return [each["InstanceType"] for each in self._overrides] or [self.template.instance_type]

    @property
    def weight(self) -> int:
        return int(self._overrides[0].get("WeightedCapacity", 1)) if self._overrides else 1

    @property
    def wanted(self) -> int:
        return math.ceil(int(self.config.desired_capacity) / self.weight)

    @property
    def _on_demand_share(self) -> tuple[int, int]:
        """The base count, and the percentage above it."""
        if self.template.data.get("InstanceMarketOptions", {}).get("MarketType") == "spot":
            return 0, 0
        split = (self.config.mixed_instances_policy or {}).get("InstancesDistribution", {})
        return (
            int(split.get("OnDemandBaseCapacity", 0)),
            int(split.get("OnDemandPercentageAboveBaseCapacity", 100)),
        )

    @property
    def synchronous(self) -> bool:
        base, percentage = self._on_demand_share
        return not self.config.warm_pool and (percentage == 100 or base == percentage == 0)

    @property
    def next_is_spot(self) -> bool:
        base, percentage = self._on_demand_share
        if percentage == 100 or base == percentage == 0:
            return percentage == 0
        on_demand = sum(not member.instance.spot for member in self.live.values())
        return on_demand >= base + math.ceil(max(len(self.live) + 1 - base, 0) * percentage / 100)

    @property
    def staying(self) -> list[Member]:
        """A machine at risk leaves its share of the desired size to its replacement."""
        return [member for member in self.live.values() if not member.at_risk]

    def listing(self) -> Listing:
        newest = time.time() - self.region.listed_after
        listed = (member for member in self.live.values() if member.instance.launched_at <= newest)
        members = [*listed, *self.leaving]
        return Listing(self.config.desired_capacity, [replace(member) for member in members])

    def read(self) -> Listing:
        """What one DescribeAutoScalingGroups reply shows."""
        current = self.listing()
        if self.lag is None:
            return current
        self.lag.begin_read(has_changed=current.desired != self.lag.past.desired)
        return self.lag.past if self.lag.is_stale else current

    def suspended(self, process: str) -> bool:
        return any(each["ProcessName"] == process for each in self.config.suspended_processes)

    def launch(self, zone: str, now: float) -> Member | Refusal:
        spot = self.next_is_spot
        if refusal := self.market.take(zone, spot):
            market = "Spot" if spot else "On-Demand"
            words = f"Could not launch {market} Instances. {refusal.code} - {refusal.text}"
            description = f"Launching a new EC2 instance.  Status Reason: {words}"
            self._note(Activity(now, "Failed", description, zone, words))
            return refusal
        member = Member(
            boot(self._launch_spec(), next(self.region.serials), zone, spot, now),
            self.template.number,
            bool(self.config.new_instances_protected_from_scale_in),
            now + self.region.pending_for,
        )
        self.live[member.id] = member
        self.region.launched.update({self.name, self.alias, None})
        self._note(Activity(now, "Successful", f"Launching a new EC2 instance: {member.id}", zone))
        return member

    def _launch_spec(self) -> LaunchSpec:
        return LaunchSpec(
            self.name,
            self.instance_types,
            self.template.data,
            self.image,
            self.node_group,
            self.labels,
            self.taints,
        )

    def remove(self, member: Member, now: float) -> None:
        del self.live[member.id]
        member.gone_at = now + self.region.leaving_for
        self.leaving.append(member)
        description = f"Terminating EC2 instance: {member.id}"
        self._note(Activity(now, "Successful", description, member.instance.zone))
        self.region.account.publish(
            "EC2 Instance State-change Notification",
            {"instance-id": member.id, "state": "shutting-down"},
        )

    def advance(self, now: float) -> None:
        """Move towards the desired size, as far as the time allows."""
        unfilled = max(self.wanted - len(self.staying), 0)
        self.due = self.due[:unfilled] + [now + self.region.delay] * (unfilled - len(self.due))
        ready = sum(at <= now for at in self.due)
        if ready and not self.market.silent and not self.suspended("Launch"):
            failed = ready - self.fill(ready, now)
            self.due = [at for at in self.due if at > now] + [
                now + self.region.retry_after
            ] * failed
        if len(self.live) > self.wanted and not self.suspended("Terminate"):
            self._scale_in(now)
            self._remove_replaced(now)
        self.leaving = [member for member in self.leaving if (member.gone_at or 0) > now]

    def fill(self, count: int, now: float) -> int:
        """Launch into the emptiest zones, leaving out each that fails. Returns how many came."""
        used = Counter(member.instance.zone for member in self.live.values())
        zones = list(self.config.availability_zones)
        launched = 0
        while launched < count and zones:
            zone = min(zones, key=used.__getitem__)
            outcome = self.launch(zone, now)
            if isinstance(outcome, Member):
                used[zone] += 1
                launched += 1
            else:
                zones.remove(zone)
        return launched

    def _scale_in(self, now: float) -> None:
        """At once and oldest first: the worst that AWS could do to a busy node."""
        staying = self.staying
        exposed = [member for member in staying if not member.protected]
        for victim in exposed[: max(len(staying) - self.wanted, 0)]:
            self.region.removed_by_cloud.append(victim.instance.provider_id)
            self.remove(victim, now)

    def _remove_replaced(self, now: float) -> None:
        newest = max((member.instance.launched_at for member in self.live.values()), default=0)
        if now >= newest + self.region.overlap:
            at_risk = [member for member in self.live.values() if member.at_risk]
            for member in at_risk[: max(len(self.live) - self.wanted, 0)]:
                self.remove(member, now)

    def roll(self, updating: bool, surge: int) -> None:
        """Begin or end an EKS update or an instance refresh, onto a new template version."""
        config = self.config
        if self.node_group is None:
            self.refreshing = updating
        else:
            self.node_group.status = "UPDATING" if updating else "ACTIVE"
        growth = (surge if updating else 0) - self.surge
        self.surge += growth
        config.max_size += growth
        config.desired_capacity = max(config.desired_capacity + growth, config.min_size)
        if updating:
            self.change_template()

    def change_template(self) -> None:
        """A group that names `$Latest` follows by itself, and shows no change."""
        config = self.config
        version = str(config.ec2_launch_template.create_version(self.template.data, "").number)
        if config.launch_template_version != "$Latest":
            self.use_version(version)

    def use_version(self, version: str) -> None:
        config = self.config
        config.launch_template_version = config.provided_launch_template_version = version
        if policy := config.mixed_instances_policy:
            policy["LaunchTemplate"]["LaunchTemplateSpecification"]["Version"] = version

    def _note(self, activity: Activity) -> None:
        self.activities.append(activity)
        del self.activities[:-2000]
