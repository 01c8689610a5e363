import math
import re
from pathlib import Path

import pytest
import yaml

from stepwell.core.model.groups import (
    Group,
    NodeBudget,
    NodeSettings,
    Replace,
    ScaleDown,
    ScaleUp,
    Schedule,
    Share,
    Window,
)
from stepwell.core.model.selectors import Requirement
from stepwell.manifests import crds
from stepwell.manifests.groups import read_budget, read_group
from stepwell_providers.values import CapacityType, Taint
from tests.manifests.objects import NOON
from tests.manifests.specs import BAD, CREATE, FULL, GOOD, node_group

ROOT = Path(__file__).parents[2]


def error_of(obj):
    return (read_group if obj["kind"] == "NodeGroup" else read_budget)(obj).error


def test_every_field_reaches_the_core():
    read = read_group(FULL)
    assert read.group == Group(
        name="spot",
        priority=20,
        min_nodes=1,
        max_nodes=5,
        hourly_price=0.16,
        unschedulable=True,
        node=NodeSettings(
            labels={"team": "vision", "example.com/empty": ""},
            tags=("streaming",),
            taints=(Taint("nvidia.com/gpu"),),
            startup_taints=(Taint("cni", "down", "NoExecute"),),
            allocatable={"cpu": 3900, "memory": 15 * 2**30, "pods": 29},
            gpu_replicas=4,
            slots_per_gpu=10,
            encoder_slots_per_gpu=2,
            cpu_rate=4,
            memory_rate=1.5,
        ),
        scale_up=ScaleUp(90, 5400, 2, "Never", "Never"),
        scale_down=ScaleDown(
            "Empty", 0, Share(3), 90, "Always", 0, blackouts=(Window("0 9 * * *", 3600),)
        ),
        replace=Replace(math.inf, 720 * 3600, "Replace"),
        schedules=(Schedule(Window("0 8 * * 1-5", 36000, "Europe/Paris"), 2, 1),),
    )
    assert read.spec.capacity_type is CapacityType.SPOT
    assert (read.spec.instance_types, read.spec.zones) == (("g4dn.xlarge",), ("us-east-1a",))
    assert read.spec.cloud.create.subnets == ("subnet-1",)


def test_the_schemas_defaults_are_the_cores():
    assert read_group(node_group()).group == Group("spot", max_nodes=5)
    assert read_group(node_group(node={"gpu": {}})).group == Group("spot", max_nodes=5)


def test_a_budget_reads_its_selector_and_caps():
    selector = (Requirement("team", "In", ("vision",)), Requirement("tier", "Exists"))
    caps = {"nvidia.com/gpu": 16, "cpu": 100_000}
    assert read_budget(GOOD[-1]).budget == NodeBudget("cap", selector, 40, caps)


@pytest.mark.parametrize("obj", GOOD)
def test_a_good_spec_is_accepted(obj):
    assert error_of(obj) == ""


def scheduled(**fields):
    return node_group(schedules=[{"cron": "0 8 * * *", "duration": "1h", **fields}])


BEYOND_THE_API_SERVER = [
    (scheduled(cron="0 25 * * *"), "schedules[0].cron", "bad hour"),
    (scheduled(cron="0 0 8 * * *"), "schedules[0].cron", "five fields"),
    (scheduled(cron="0 0 30 2 *"), "schedules[0].cron", "day-of-month"),
    (scheduled(timeZone="Europe/Pariss"), "timeZone", "did you mean Europe/Paris?"),
    (scheduled(timeZone="Europe"), "timeZone", "not a time zone"),
    (scheduled(timeZone="../UTC"), "timeZone", "not a time zone"),
    (node_group(hourlyPrice=float("inf")), "hourlyPrice", "expected a number"),
    (node_group(maxNodes=10**30), "maxNodes", "more than Kubernetes can store"),
    (node_group() | {"maxNodes": 3}, "maxNodes", "it belongs under spec"),
    (node_group() | {"spec": "big"}, "spec", "expected a mapping"),
    (node_group(name=""), "metadata.name", "is required"),
]


@pytest.mark.parametrize(("obj", "field", "words"), BAD + BEYOND_THE_API_SERVER)
def test_a_bad_spec_names_its_field_and_value(obj, field, words):
    assert field in error_of(obj)
    assert words in error_of(obj)


@pytest.mark.parametrize(
    ("value", "paused"),
    [("", ""), ("false", ""), ("scale-down", "scale-down"), ("all", "all"), ("scaledown", "all")],
)
def test_a_misspelt_brake_stops_everything(value, paused):
    obj = node_group(metadata={"annotations": {"stepwell.dev/paused": value}})
    assert read_group(obj).group.paused == paused


def test_only_a_group_with_the_delete_policy_is_drained_on_deletion():
    gone = {"deletionTimestamp": NOON}
    owned = {"aws": CREATE, "instanceTypes": ["m5.large"], "deletionPolicy": "Delete"}
    assert read_group(node_group(metadata=gone, **owned)).group.deleting
    assert not read_group(node_group(metadata=gone)).group.deleting
    invalid = read_group(node_group(minNodes=9, **owned))
    assert (invalid.group, invalid.spec, invalid.wants_finalizer) == (None, None, True)


def test_the_crds_are_current():
    stored = {path.name: path.read_text() for path in (ROOT / "crds").glob("*.yaml")}
    assert stored == crds.files(), "run: python -m stepwell.manifests.crds"


def fields_of(schema):
    schema = schema.get("items", schema)
    for name, field in schema.get("properties", {}).items():
        yield name, field
        yield from fields_of(field)


@pytest.mark.parametrize("text", crds.files().values(), ids=crds.files())
def test_every_field_is_explained_and_in_the_reference(text):
    root = yaml.safe_load(text)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    reference = set(re.findall(r"\w+", (ROOT / "docs/nodegroup.md").read_text()))
    fields = [*fields_of(root["spec"]), *fields_of(root["status"])]
    assert [name for name, field in fields if not field.get("description")] == []
    assert {name for name, _ in fields} - reference == set()
