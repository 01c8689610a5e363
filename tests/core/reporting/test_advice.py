import pytest

from stepwell.core.model.groups import Group, Replace, ScaleDown, ScaleUp, Window
from stepwell.core.model.templates import Template
from stepwell.core.reporting.advice import advise
from stepwell_providers.values import CapacityType, Description, Price, Taint

SPOT, RESERVED = CapacityType.SPOT, CapacityType.RESERVED
GPU = {"gpus": 1, "taints": (Taint("nvidia.com/gpu"),)}


def rung(name, priority, capacity=CapacityType.ON_DEMAND, *, cpu=2, gpus=0, taints=(), **more):
    labels = more.pop("labels", {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"})
    offered = {"cpu": cpu * 1000, "memory": cpu * 2**32, "pods": 110, "nvidia.com/gpu": gpus}
    offered |= more.pop("offered", {})
    price = Price(more.pop("price", cpu * 0.05 + gpus), "spec")
    types, cloud_id = more.pop("types", (f"size-{cpu}",)), more.pop("id", name)
    description = Description(
        cloud_id, name, types, ("a",), capacity, offered, labels, (), sizes=more.pop("sizes", {})
    )
    group = Group(name, **{"max_nodes": 10, "priority": priority} | more)
    return group, description, Template(offered, labels, taints, gpus, price)


def codes(*ladder):
    return [(finding.group, finding.code) for finding in advise(ladder)]


SOUND = {
    "spot first": [rung("s", 2, SPOT), rung("d", 1)],
    "one tier": [rung("s", 0, SPOT), rung("d", 0), rung("large", 0, cpu=16), rung("g", 0, **GPU)],
    "reserved first": [
        rung("rg", 4, RESERVED, **GPU),
        rung("r", 3, RESERVED, cpu=32),
        rung("s", 2, SPOT),
        rung("d", 1),
    ],
    "by size": [rung("a", 4, SPOT), rung("b", 3), rung("c", 2, SPOT, cpu=8), rung("d", 1, cpu=8)],
    "by price": [rung("a", 4, SPOT), rung("b", 3, SPOT, cpu=8), rung("c", 2), rung("d", 1, cpu=8)],
    "cpu then gpu": [
        rung("a", 4, SPOT),
        rung("b", 3),
        rung("c", 2, SPOT, **GPU),
        rung("d", 1, **GPU),
    ],
    "a dedicated group": [rung("db", 3, cpu=32, taints=(Taint("db"),)), rung("d", 1)],
    "a fixed base": [rung("base", 3, min_nodes=10), rung("s", 2, SPOT), rung("d", 1)],
    "tainted spot": [rung("s", 2, SPOT, taints=(Taint("spot"),)), rung("d", 1)],
    "a large bargain": [rung("large", 2, cpu=8, price=0.05), rung("small", 1)],
    "gpu closed to cpu pods": [
        rung("g", 2, scale_up=ScaleUp(cpu_only_pods="Never"), **GPU),
        rung("d", 1),
    ],
}


@pytest.mark.parametrize("ladder", SOUND.values(), ids=SOUND)
def test_a_sound_ladder_gets_no_advice(ladder):
    assert codes(*ladder) == []


ARM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
NEURON = {"offered": {"aws.amazon.com/neuron": 1, "aws.amazon.com/neuroncore": 4}}
UNSOUND = [
    ("OnDemandAboveSpot", [rung("x", 2), rung("s", 1, SPOT)]),
    ("OnDemandAboveSpot", [rung("a", 3, SPOT), rung("x", 2), rung("b", 1, SPOT)]),
    ("LargeAboveSmall", [rung("x", 2, cpu=8), rung("small", 1)]),
    ("LargeAboveSmall", [rung("x", 2, **GPU | {"gpus": 4}), rung("small", 1, **GPU)]),
    ("AcceleratorAboveCPU", [rung("x", 2, **GPU), rung("cpu", 1)]),
    ("AcceleratorAboveCPU", [rung("x", 2, taints=(Taint("n"),), **NEURON), rung("cpu", 1)]),
    ("NoFallback", [rung("x", 2, SPOT)]),
    ("NoFallback", [rung("cpu", 3), rung("x", 2, SPOT, **GPU)]),
    ("NoFallback", [rung("x", 2, SPOT), rung("d", 1, taints=(Taint("db"),))]),
    ("NoFallback", [rung("x", 2, SPOT), rung("d", 1, labels=ARM)]),
    ("NoFallback", [rung("x", 2, SPOT, cpu=16), rung("d", 1)]),
    ("UntaintedAccelerator", [rung("x", 1, gpus=1)]),
    (
        "UntaintedAccelerator",
        [rung("x", 1, taints=(Taint("n", "", "PreferNoSchedule"),), **NEURON)],
    ),
    ("UnlikeTypes", [rung("x", 1, types=("a", "b"), labels={"kubernetes.io/os": "linux"})]),
    ("NeverChosen", [rung("x", 1, max_nodes=0)]),
    ("NeverChosen", [rung("x", 1, unschedulable=True)]),
    ("NeverChosen", [rung("x", 1, offered={"pods": 0})]),
    ("NeverChosen", [rung("a", 2, id="one"), rung("x", 1, id="one")]),
    ("NeverChosen", [rung("a", 2, max_nodes=5000), rung("x", 1)]),
]


@pytest.mark.parametrize(("code", "ladder"), UNSOUND)
def test_each_fault_gets_one_finding(code, ladder):
    assert codes(*ladder) == [("x", code)]


def test_a_group_that_is_never_chosen_is_no_fallback():
    ladder = rung("s", 2, SPOT), rung("d", 1, max_nodes=0)
    assert codes(*ladder) == [("s", "NoFallback"), ("d", "NeverChosen")]


def test_types_are_unlike_only_when_their_sizes_are():
    sizes = {"a": {"cpu": 2, "memory": 80}, "b": {"cpu": 2, "memory": 75}, "c": {"cpu": 4}}
    assert codes(rung("x", 1, types=("a", "b", "unknown"), sizes=sizes)) == []
    assert codes(rung("x", 1, types=("a", "c"), sizes=sizes)) == [("x", "UnlikeTypes")]


def test_the_mend_clears_every_group_that_is_passed_over():
    [finding] = advise([rung("d", 90), rung("s1", 50, SPOT), rung("s2", 20, SPOT)])
    assert "s2" in finding.message
    assert finding.priorities == {"s1": 90, "s2": 90}
    assert "s1 to 90, s2 to 90" in finding.mend


HOUR = 3600
OFFICE_HOURS, DECEMBER = Window("0 8 * * 1-5", 10 * HOUR), Window("0 0 1 12 *", 31 * 24 * HOUR)


@pytest.mark.parametrize(
    ("blackouts", "max_age", "said"),
    [
        ([OFFICE_HOURS], 24, ""),
        ([OFFICE_HOURS], 8, "last up to 10 h"),
        ([OFFICE_HOURS, DECEMBER], 720, "last up to 744 h"),
        ([Window("0 0 * * *", 12 * HOUR), Window("0 12 * * *", 12 * HOUR)], 9000, "leave no time"),
        ([Window("0 0 * * *", 24 * HOUR - 60)], 720, "leave no time"),
    ],
)
def test_a_max_age_that_a_blackout_outlasts_is_named(blackouts, max_age, said):
    settings = ScaleDown(blackouts=tuple(blackouts))
    findings = advise([rung("a", 1, scale_down=settings, replace=Replace(max_age=max_age * HOUR))])
    assert [said in each.message for each in findings] == [True] * bool(said)


def test_a_group_of_a_fixed_size_is_told_that_it_cannot_buy_first():
    fixed = {"min_nodes": 3, "max_nodes": 3}
    assert codes(rung("a", 1, **fixed)) == []
    assert codes(rung("a", 1, **fixed, replace=Replace(drifted="Replace"))) == [
        ("a", "NoRoomToReplace")
    ]


def test_drift_under_a_blackout_with_no_end_is_named():
    always = ScaleDown(blackouts=(Window("0 0 * * *", 24 * HOUR),))
    assert codes(rung("a", 1, scale_down=always)) == []
    rolling = rung("a", 1, scale_down=always, replace=Replace(drifted="Replace"))
    assert codes(rolling) == [("a", "EndlessBlackout")]
