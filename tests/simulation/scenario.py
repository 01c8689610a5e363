"""A random cluster and its workloads, from a seed."""

import dataclasses
from random import Random

from msgspec.structs import replace

from stepwell.core.model.resources import CPU_CLAIMS, GPU, GPU_SLOTS
from stepwell.core.model.selectors import HOSTNAME, NOTHING, ZONE, Toleration
from stepwell.manifests.kinds import Kind
from stepwell.simulator.cluster import Delays
from stepwell.simulator.values import Conditions
from tests.simulation import objects
from tests.simulation.deployments import deployment
from tests.simulation.facts import SAFE_TO_EVICT
from tests.simulation.objects import GIB, GPU_TAINT, ON_GPUS, ZONES
from tests.simulation.troubled import TroubledWorld

PRICES = {"m5.xlarge": 0.192, "m5.2xlarge": 0.384, "m5.4xlarge": 0.7, "g4dn.xlarge": 0.526}


class Scenario:
    def __init__(self, seed):
        self.dice = dice = Random(f"{seed}/scenario")
        # With one pod to a machine, a single machine too many shows.
        self.one_to_one = self._odds(0.3)
        # Three zones, spreads, slow starters, Jobs and few disruption budgets.
        self.is_production = self._odds(0.6)
        self.has_gpus = False
        self.may_surge = self._odds(0.4)
        self.names = [f"g{n}" for n in range(dice.randint(2, 4))]
        self.objects = [self._group(name) for name in self.names]
        self.workloads = [self._workload(f"w{n}") for n in range(dice.randint(1, 4))]
        self._add_daemon_sets_and_budget()
        delays = Delays(
            scheduling=dice.choice([0, 0.3, 2]),
            binding=dice.choice([0, 0.2, 4]),
            starting=dice.choice([0, 5]),
            stopping=dice.choice([0, 3, 30]),
            devices=dice.choice([0, 15]),
            node_removal=dice.choice([0, 5, 40]),
        )
        conditions = Conditions(seed, boot_delay=30, interruptions_per_day=0)
        self.world = world = TroubledWorld(self.objects, conditions, delays)
        world.cloud.shutdown_time = dice.choice([0, 20])
        for group in world.cloud.groups.values():
            group.description = dataclasses.replace(
                group.description, aims_at_zones=self._odds(0.5)
            )
            if self._odds(0.1):
                group.minimum = 1
                world.cloud.resize(group, 1)

    def _odds(self, odds):
        return self.dice.random() < odds

    def _some(self, **choices):
        """Each keyword gives odds and a value."""
        return {name: value for name, (odds, value) in choices.items() if self._odds(odds)}

    def _group(self, name):
        dice = self.dice
        kind = "m5.xlarge" if self.one_to_one else dice.choice(list(PRICES))
        capacity, share = dice.choice(
            [("Spot", 0.35)] * 3 + [("OnDemand", 1)] * 3 + [("Reserved", 1)]
        )
        node = self._some(
            startupTaints=(0.15, [{"key": "example.com/warming", "effect": "NoSchedule"}]),
            overcommit=(0.2, {"cpu": 4}),
            tags=(0.3, ["blue"]),
        )
        if kind.startswith("g4dn"):
            self.has_gpus = True
            sharing = self._some(replicas=(0.3, 2), slotsPerGPU=(0.5, 4))
            node |= self._some(taints=(0.8, [GPU_TAINT])) | {"gpu": sharing}
        window = {
            "cron": "3 0 * * *",
            "duration": "4m",
            dice.choice(["minNodes", "headroomNodes"]): 2,
        }
        zone_counts = [1, 3, 3, 3] if self.is_production else [1, 1, 2, 3]
        return objects.node_group(
            name,
            kind,
            priority=dice.choice([10, 20]) + 10 * (capacity != "OnDemand"),
            capacityType=capacity,
            hourlyPrice=round(PRICES[kind] * share, 4),
            maxNodes=dice.choice([3, 5, 12, 12] if self.is_production else [2, 3, 5, 12]),
            zones=sorted(dice.sample(ZONES, dice.choice(zone_counts))),
            node=node,
            scaleUp=self._some(
                headroomNodes=(0.07, 1), backoff=(0.3, "5s"), cpuOnlyPods=(0.2, "Never")
            ),
            scaleDown=self._some(
                policy=(0.15, dice.choice(["Never", "Empty"])),
                moveBack=(0.3, dice.choice(["Never", "Always"])),
                maxUnavailable=(0.3, dice.choice([2, "100%"])),
                jobs=(0.15, "Evict"),
                localData=(0.3, "Evict"),
                localVolumes=(0.15, "Delete"),
                blackouts=(0.2, [{"cron": "4 0 * * *", "duration": "5m"}]),
            ),
            replace=self._some(
                unhealthyAfter=(0.8, dice.choice([f"{objects.UNHEALTHY_AFTER}s"] * 7 + ["Never"])),
                maxAge=(0.15, "6m"),
                drifted=(0.7, "Replace"),
            ),
            **self._some(minNodes=(0.15, 1), schedules=(0.1, [window])),
        )

    def _workload(self, name):
        dice = self.dice
        namespace = dice.choice(["default", "team"])
        spec = self._some(priority=(0.2, 100), kind=(0.07, ""))
        spec["annotations"] = {
            f"stepwell.dev/{key}": value
            for key, value in self._some(
                **{"do-not-disrupt": (0.07, "true"), "prefer": (0.15, dice.choice(self.names))}
            ).items()
        }
        spec |= self._some(volumes=(0.07, [{"name": "scratch", "emptyDir": {}}]))
        if self.is_production:
            spec = self._as_in_production(spec)
        if self._odds(0.15 if self.is_production else 0.3):
            rule = dice.choice(
                [{"maxUnavailable": 1}, {"maxUnavailable": 0}, {"minAvailable": "50%"}]
            )
            self.objects.append(objects.disruption_budget(name, namespace, **rule))
        # Most pods that ask to surge are in a cluster that lets them.
        surges = "kind" not in spec and self._odds(0.5 if self.may_surge else 0.03)
        make = deployment if surges else objects.workload
        if self.one_to_one:
            return make(name, dice.choice([2500, 3000]), namespace=namespace, **spec)
        spec |= self._constraint(name, namespace)
        made = make(
            name,
            dice.choice([300, 900, 1500, 1500, 2500, 2500, 3500, 6000]),
            namespace=namespace,
            **spec,
        )
        if (
            self._odds(0.04) and not made.shape.gang
        ):  # the scheduler knows a rule that the pod's object does not show
            made.shape = replace(
                made.shape, placement=replace(made.shape.placement, nodes=((NOTHING,),))
            )
        return made

    def _as_in_production(self, spec):
        dice = self.dice
        job = {"kind": "Job", "restartPolicy": dice.choice(["Never", "OnFailure"])}
        word = dice.choice(
            [
                *[{}] * 10,
                {"karpenter.sh/do-not-disrupt": "true"},
                {SAFE_TO_EVICT: "on-completion"},
                {SAFE_TO_EVICT: "true"},
            ]
        )
        return {
            "warm_up": dice.choice([0, 20, 20, 50]),
            "grace": dice.choice([0, 0, 0, 40]),
            **dice.choice([{}, {}, {}, {"kind": "StatefulSet"}, job]),
            **spec,
            "annotations": spec["annotations"] | word,
        }

    def _constraint(self, name, namespace):
        dice, own = self.dice, {"matchLabels": {"app": name}}
        if self._odds(0.12):
            gang = {"minMember": dice.randint(2, 4)}
            self.objects.append(objects.of_kind(Kind.POD_GROUP, name, gang, namespace=namespace))
            return {"labels": {"scheduling.x-k8s.io/pod-group": name}}
        apart = [{"labelSelector": own, "topologyKey": HOSTNAME}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": apart}
        if self.is_production and self._odds(0.4):
            return objects.zone_spread(name)
        on_gpus = [{"requests": {name: 1}, "tolerations": ON_GPUS} for name in (GPU, GPU_SLOTS)]
        return dice.choice(
            [
                *[{}] * 7,
                {"requests": {"memory": 10 * GIB}},
                *on_gpus * 2 * self.has_gpus,
                {"requests": {CPU_CLAIMS: 6000}},
                {"nodeSelector": {ZONE: dice.choice(ZONES)}},
                {
                    "nodeSelector": {
                        "stepwell.dev/capacity-type": dice.choice(["spot", "on-demand"])
                    }
                },
                {"nodeSelector": {"tag.stepwell.dev/blue": "true"}},
                {"affinity": {"podAntiAffinity": required}},
                objects.zone_spread(name),
            ]
        )

    def _add_daemon_sets_and_budget(self):
        if self._odds(0.4):
            everywhere = (Toleration(operator="Exists"),)
            self.objects.append(objects.daemon_set("network", 100, tolerations=everywhere))
        if self._odds(0.3):
            self.objects.append(objects.daemon_set("logs", 200))
        if self._odds(0.3):
            cap = self.dice.choice(
                [{"maxHourlyCost": 1}, {"maxHourlyCost": 2.5}, {"resources": {"cpu": "24"}}]
            )
            some = {"key": "name", "operator": "NotIn", "values": self.names[:1]}
            cap |= self._some(selector=(0.3, {"matchExpressions": [some]}))
            self.objects.append(objects.of_kind(Kind.NODE_BUDGET, "cap", cap))
