"""A seeded `kubectl get` dump of a half-empty cluster that has never met Stepwell.

`python -m stepwell_lab.dumps NODES PODS` prints one.
"""

import json
import random
import sys
from collections import Counter
from dataclasses import dataclass, field

from stepwell_lab import workloads
from stepwell_lab.api import Object
from stepwell_lab.service_mix import AGENT, HOSTNAME, MACHINES, ZONE, Machine, Size

_TYPES = ("c5.2xlarge", "m5.2xlarge", "r5.2xlarge")
_ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
_TEAMS = ("shop", "shop", "shop", "search", "search", "payments", "data", "platform")
_PODS_TO_A_SERVICE = 12
_FULLNESS = 0.5
_RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


@dataclass
class _Host:
    name: str
    machine: Machine
    zone: str
    used: Counter[str] = field(default_factory=Counter)

    def fullness(self, size: Size) -> float:
        has, needs = self.machine.allocatable._asdict(), size._asdict()
        return float(max((self.used[k] + n + getattr(AGENT, k)) / has[k] for k, n in needs.items()))


def dump(nodes: int, pods: int, *, seed: int = 0) -> list[Object]:
    """Half the services have a zone spread, and a few have something that keeps their nodes."""
    draw = random.Random(seed)
    machines = [machine for machine in MACHINES if machine.instance_type in _TYPES]
    hosts = [
        _Host(f"ip-10-0-{n // 250}-{n % 250}.ec2.internal", draw.choice(machines), _ZONES[n % 3])
        for n in range(nodes)
    ]
    agent = workloads.daemon_set("agent", namespace="kube-system", **AGENT.as_requests())
    objects = [agent, *(_node(host, n) for n, host in enumerate(hosts))]
    objects += (_pod(agent, f"agent-{n}", host.name) for n, host in enumerate(hosts))
    millicores = _FULLNESS * sum(host.machine.allocatable.millicores for host in hosts) / pods
    for number in range(max(1, pods // _PODS_TO_A_SERVICE)):
        objects += _service(number, millicores, hosts, draw)
    return objects


def _service(number: int, mean: float, hosts: list[_Host], draw: random.Random) -> list[Object]:
    millicores = max(10, round(mean * draw.choice((0.25, 0.5, 0.75, 1, 1.5, 2)), -1))
    size = Size(int(millicores), int(millicores * draw.choice((1, 2, 2, 4, 6))))
    name, namespace = f"app-{number}", draw.choice(_TEAMS)
    replicas = draw.randint(4, 2 * _PODS_TO_A_SERVICE - 4)
    spec: Object = {"topologySpreadConstraints": [workloads.spread(name, ZONE)] * (number % 2)}
    trouble = _trouble(number)
    owner = workloads.deployment(
        name, replicas, namespace=namespace, **size.as_requests() | spec | trouble
    )
    owner["kind"] = "Job" if "restartPolicy" in trouble else "ReplicaSet"
    objects = []
    for n in range(replicas):
        near = hosts[n % 3 :: 3] or hosts
        host = min(draw.sample(near, min(len(near), 3)), key=lambda each: each.fullness(size))
        if host.fullness(size) <= 1:
            host.used.update(size._asdict())
            objects.append(_pod(owner, f"{name}-{n}", host.name))
    if number % 5 == 0:
        allowed = int(number % 200 != 10)
        objects.append(
            workloads.disruption_budget(name, namespace=namespace, maxUnavailable=allowed)
        )
    return objects


def _trouble(number: int) -> Object:
    troubles: dict[int, Object] = {
        2: {"volumes": [{"name": "cache", "emptyDir": {}}]},
        4: {"restartPolicy": "Never"},
        6: {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
    }
    return troubles.get(number % 200, {})


def _pod(owner: Object, name: str, node: str) -> Object:
    template, metadata = owner["spec"]["template"], owner["metadata"]
    reference = {"kind": owner["kind"], "name": metadata["name"], "controller": True}
    own = {"name": name, "namespace": metadata["namespace"], "ownerReferences": [reference]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | own,
        "spec": template["spec"] | {"nodeName": node},
        "status": _RUNNING,
    }


def _node(host: _Host, serial: int) -> Object:
    instance_type, size = host.machine.instance_type, host.machine.allocatable
    labels = {
        HOSTNAME: host.name,
        ZONE: host.zone,
        "topology.kubernetes.io/region": "us-east-1",
        "node.kubernetes.io/instance-type": instance_type,
        "eks.amazonaws.com/nodegroup": instance_type.replace(".", "-"),
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "alpha.eksctl.io/cluster-name": "shop",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": host.name, "labels": labels},
        "spec": {"providerID": f"aws:///{host.zone}/i-{serial:017x}"},
        "status": {
            "allocatable": size.as_requests() | {"pods": str(size.pods)},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def as_list(objects: list[Object]) -> str:
    """An object to a line."""
    items = ",\n".join(json.dumps(each, separators=(",", ":")) for each in objects)
    return f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n]}}\n'


if __name__ == "__main__":
    sys.stdout.write(as_list(dump(int(sys.argv[1]), int(sys.argv[2]))))
