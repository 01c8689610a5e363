"""NodeGroups and NodeBudgets that Python and the API server must judge alike."""

AWS = {"region": "us-east-1", "autoScalingGroup": "spot"}
GCP = {"project": "p", "zone": "us-central1-a", "instanceGroup": "spot"}
CREATE = {"region": "us-east-1", "create": {"launchTemplate": "lt", "subnets": ["subnet-1"]}}


def custom(kind, name, spec, **metadata):
    metadata = {"name": name, **metadata}
    return {"apiVersion": "stepwell.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}


def node_group(name="spot", metadata=None, **spec):
    return custom("NodeGroup", name, {"maxNodes": 5, "aws": AWS, **spec}, **metadata or {})


def node_budget(name="cap", **spec):
    return custom("NodeBudget", name, spec)


FULL = node_group(
    priority=20,
    capacityType="Spot",
    minNodes=1,
    instanceTypes=["g4dn.xlarge"],
    zones=["us-east-1a"],
    hourlyPrice=0.16,
    unschedulable=True,
    aws=CREATE,
    node={
        "labels": {"team": "vision", "example.com/empty": ""},
        "tags": ["streaming"],
        "taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}],
        "startupTaints": [{"key": "cni", "value": "down", "effect": "NoExecute"}],
        "allocatable": {"cpu": 3.9, "memory": "15Gi", "pods": 29},
        "gpu": {"replicas": 4, "slotsPerGPU": 10, "encoderSlotsPerGPU": 2},
        "overcommit": {"cpu": 4, "memory": 1.5},
    },
    scaleUp={
        "provisionTimeout": "90s",
        "backoff": "1h30m",
        "headroomNodes": 2,
        "cpuOnlyPods": "Never",
        "hold": "Never",
    },
    scaleDown={
        "policy": "Empty",
        "after": 0,
        "maxUnavailable": 3,
        "drainTimeout": "1.5m",
        "moveBack": "Always",
        "moveBackAfter": "0s",
        "blackouts": [{"cron": "0 9 * * *", "duration": "1h"}],
    },
    replace={"unhealthyAfter": "Never", "maxAge": "720h", "drifted": "Replace"},
    schedules=[
        {
            "cron": "0 8 * * 1-5",
            "duration": "10h",
            "timeZone": "Europe/Paris",
            "minNodes": 2,
            "headroomNodes": 1,
        }
    ],
    deletionPolicy="Delete",
)

GOOD = [
    FULL,
    node_group(),
    node_group(maxNodes=10**12, priority=-5),
    node_group(maxNodes=0, node=None, scaleDown={"after": "0", "maxUnavailable": "100%"}),
    node_group(aws=None, gcp=GCP, node={"gpu": {"type": "nvidia-tesla-t4", "count": 2}}),
    node_budget(),
    node_budget(
        maxHourlyCost=40,
        resources={"nvidia.com/gpu": "16", "cpu": 100},
        selector={
            "matchLabels": {"team": "vision"},
            "matchExpressions": [{"key": "tier", "operator": "Exists"}],
        },
    ),
]

# Each with the field that both must name, and what Python's message says of it.
BAD = [
    (node_group(maxNode=3), "maxNode", "unknown field; did you mean maxNodes?"),
    (node_group(taints=[]), "taints", "it belongs under spec.node"),
    (node_group(node={"gpu": {"slotsPerGpu": 1}}), "slotsPerGpu", "did you mean slotsPerGPU?"),
    (node_group(maxNodes=None), "maxNodes", "is required"),
    (node_group(maxNodes="5"), "maxNodes", 'expected a whole number, not "5"'),
    (node_group(maxNodes=True), "maxNodes", "not true"),
    (node_group(minNodes=-1), "minNodes", "-1 must be at least 0"),
    (node_group(minNodes=6), "minNodes", "(6) may not exceed maxNodes (5)"),
    (node_group(aws=None), "aws", "set exactly one of aws, gcp"),
    (node_group(gcp=GCP), "gcp", "set exactly one of aws, gcp"),
    (node_group(aws={"region": "r"}), "autoScalingGroup", "set exactly one of"),
    (node_group(aws=CREATE), "instanceTypes", "required to create"),
    (node_group(deletionPolicy="Delete"), "deletionPolicy", "aws.create or gcp.create"),
    (node_group(capacityType="spot"), "capacityType", 'Spot, OnDemand or Reserved, not "spot"'),
    (node_group(hourlyPrice=-0.1), "hourlyPrice", "-0.1 must be at least 0"),
    (node_group(zones="us-east-1a"), "zones", "expected a list"),
    (node_group(node={"allocatable": {"memory": "256MB"}}), "memory", "write 256Mi or 256M"),
    (node_group(node={"allocatable": {"cpu": -1}}), "cpu", "may not be negative"),
    (node_group(node={"overcommit": {"cpu": 0.5}}), "overcommit.cpu", "0.5 must be at least 1"),
    (node_group(node={"gpu": {"slotsPerGPU": -1}}), "slotsPerGPU", "must be at least 0"),
    (node_group(node={"gpu": {"count": 1}}), "gpu.count", "are for GCP"),
    (node_group(node={"tags": ["two words"]}), "tags[0]", '"two words" is not a valid tag'),
    (node_group(node={"labels": {"a b": "c"}}), "labels", '"a b" is not a valid key'),
    (node_group(node={"labels": {"a": "b\n"}}), "labels.a", "is not a valid value"),
    (node_group(node={"labels": {"a": True}}), "labels.a", "put it in quotes"),
    (node_group(node={"taints": [{"key": "a", "effect": "No"}]}), "effect", "NoExecute"),
    (node_group(scaleDown={"after": 600}), "after", "600 is not a duration"),
    (node_group(scaleDown={"after": "1d"}), "after", "48h"),
    (node_group(scaleDown={"maxUnavailable": "150%"}), "maxUnavailable", "up to 100%"),
    (node_group(scaleDown={"maxUnavailable": -1}), "maxUnavailable", "number of nodes"),
    (node_group(scaleUp={"provisionTimeout": "0s"}), "provisionTimeout", "longer than 0"),
    (node_group(replace={"maxAge": "30d"}), "maxAge", "48h; Never turns it off"),
    (node_group(replace={"maxAge": "never"}), "maxAge", "Never turns it off"),
    (node_group(replace={"unhealthyAfter": "0s"}), "unhealthyAfter", "longer than 0"),
    (node_group(replace={"drifted": True}), "drifted", "Report or Replace"),
    (node_group(scaleDown={"blackouts": [{"cron": "0 8 * * *"}]}), "duration", "is required"),
    (node_group(name="n" * 64), "metadata.name", "up to 63"),
    (node_budget(maxHourlyCost=-1), "maxHourlyCost", "must be at least 0"),
    (node_budget(resources={"memory": "1TB"}), "memory", "write 1Ti or 1T"),
    (
        node_budget(selector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
        "matchExpressions[0]",
        "need values",
    ),
]
