import json
import random

import pytest
import yaml

from tests.offline.objects import buys, group, pod_spec, workload

LONE_SPOT = yaml.safe_dump(group("spot", capacityType="Spot"))
ASTRAY_ON_GCP = group(
    aws=None,
    gcp={"project": "p", "region": "us-central1", "instanceGroup": "workers"},
    instanceTypes=["e2-standard-2"],
    zones=["europe-west1-b"],
)


def test_advice_says_why_and_how_to_mend_and_fails_only_when_strict(stepwell):
    result = stepwell("lint", "-f", "-", stdin=LONE_SPOT)
    assert result.exit_code == 0
    assert "spot is spot with no on-demand fallback" in result.stdout
    assert "mend: add an on-demand group" in result.stdout
    assert stepwell("lint", "-f", "-", "--strict", stdin=LONE_SPOT).exit_code == 1


@pytest.mark.parametrize(
    ("types", "codes"),
    [
        (["m5.large", "m5a.large", "m4.large", "t3.large", "t2.large"], []),
        (["c5.large", "t3.medium"], []),
        (["m5.large", "m5.xlarge"], ["UnlikeTypes"]),
        (["m5.large", "r5.large"], ["UnlikeTypes"]),
        (["m5.large", "m6g.large"], ["UnlikeTypes"]),
        (["m5.xlarge", "g4dn.xlarge"], ["UnlikeTypes"]),
    ],
)
def test_mixed_types_are_compared_by_the_catalogue(stepwell, types, codes):
    result = stepwell("lint", "-f", "-", "-ojson", stdin=yaml.safe_dump(group(instanceTypes=types)))
    assert [finding["code"] for finding in json.loads(result.stdout)["findings"]] == codes


@pytest.mark.parametrize("zone", ["us-east-1f", "us-east-1-bos-1a", "us-east-1-wl1-bos-wlz-1"])
def test_local_and_wavelength_zones_are_in_their_region(stepwell, zone):
    result = stepwell("lint", "-f", "-", "--strict", stdin=yaml.safe_dump(group(zones=[zone])))
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("zone", ["us-west-2a", "us-east-12a", "us-east-1", "use1-az1"])
def test_a_zone_outside_an_aws_region_gets_advice_and_still_plans(stepwell, plan, zone):
    stray = group(zones=["us-east-1a", zone])
    result = stepwell("lint", "-f", "-", "-ojson", stdin=yaml.safe_dump(stray))
    [finding] = json.loads(result.stdout)["findings"]
    assert finding["code"] == "ZoneOutsideRegion"
    assert f"lists {zone}, outside its region us-east-1" in finding["message"]
    assert buys(plan(stray, workload())) == {"small": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{apiVersion: v1, kind: List, items: []}", "no NodeGroup"),
        (yaml.safe_dump(group(maxNodes=-1)), "maxNodes"),
        (yaml.safe_dump(ASTRAY_ON_GCP), "europe-west1-b is not in gcp.region us-central1"),
    ],
)
def test_bad_input_exits_2(stepwell, text, message):
    result = stepwell("lint", "-f", "-", stdin=text)
    assert result.exit_code == 2
    assert message in result.stderr


GPU_TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}


def gpu_work(replicas, cpu="1"):
    spec = pod_spec(cpu, tolerations=[GPU_TAINT | {"operator": "Exists"}])
    spec["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 1}
    return workload(name="train", replicas=replicas, pod=spec)


@pytest.fixture
def advice(stepwell):
    """The priorities that each finding on rank would change."""

    def run(ladder):
        result = stepwell("lint", "-f", "-", "-ojson", stdin=yaml.safe_dump_all(ladder))
        return [f["priorities"] for f in json.loads(result.stdout)["findings"] if f["priorities"]]

    return run


def following(ladder, *mends):
    new = {name: {"priority": priority} for mend in mends for name, priority in mend.items()}
    return [g | {"spec": g["spec"] | new.get(g["metadata"]["name"], {})} for g in ladder]


def test_gpu_spot_stays_above_on_demand_when_both_go_below_a_cpu_group(advice, plan):
    gpu = {"instanceTypes": ["g4dn.xlarge"], "node": {"taints": [GPU_TAINT]}}
    ladder = [
        group("gpu-spot", priority=30, capacityType="Spot", **gpu),
        group("gpu", priority=20, **gpu),
        group("cpu", priority=10),
    ]
    for mend in advice(ladder):
        assert mend == {"gpu-spot": 9, "gpu": -1}
    assert buys(plan(*following(ladder, *advice(ladder)), gpu_work(4))) == {"gpu-spot": 4}


def random_group(draw, name, maxima):
    kind = draw.choice(["m5.large", "m5.2xlarge", "c5.4xlarge", "g4dn.xlarge", "g4dn.12xlarge"])
    return group(
        name,
        instanceTypes=[kind],
        priority=draw.randint(0, 6),
        capacityType=draw.choice(["Spot", "OnDemand"]),
        maxNodes=draw.choice(maxima),
        node={"taints": [GPU_TAINT] * (kind.startswith("g") and draw.random() < 0.7)},
    )


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("maxima", [(100, 100), (3, 100)], ids=["roomy", "filling up"])
def test_following_advice_on_rank_never_raises_the_bill(advice, plan, seed, maxima):
    """Where a group fills up, the pods that overflow may round up to one more node."""
    rounding = 0.384 * (min(maxima) < 100)
    draw = random.Random(seed)
    ladder = [random_group(draw, f"g{n}", maxima) for n in range(draw.randint(3, 6))]
    ladder += [group("last", priority=-1, instanceTypes=["m5.2xlarge"])]
    ladder += [group("last-gpu", priority=-1, instanceTypes=["g4dn.xlarge"])]
    pods = [gpu_work(draw.randint(0, 9))] + [
        workload(
            name=f"w{n}", replicas=draw.randint(1, 12), pod=pod_spec(f"{draw.randint(2, 60)}00m")
        )
        for n in range(3)
    ]
    bill, mends = plan(*ladder, *pods)["hourlyCost"], advice(ladder)
    for followed in [*([mend] for mend in mends), mends]:
        after = plan(*following(ladder, *followed), *pods)
        assert not after["unplaced"]
        assert after["hourlyCost"] <= bill + rounding + 1e-6
    assert advice(following(ladder, *mends)) == []
