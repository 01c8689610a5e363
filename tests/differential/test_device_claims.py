"""The model of device claims, against the real scheduler.

Each case is one node with some devices, a few pods that take some of them, and three alike that
ask for more. CLAIM_CASES=500 runs that many instead of the quick set. They run twice: on the lab's
Kubernetes as it comes, and with the features that are on by default only in later versions.
"""

import os
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import NamedTuple

import pytest

from stepwell.core.decide import decide
from stepwell.core.devices import allocator
from stepwell.manifests import device_claims
from stepwell.offline.cluster import load
from stepwell.offline.files import Manifest
from stepwell_lab import workloads
from stepwell_lab.chart import Release
from stepwell_lab.control_plane import ControlPlane
from stepwell_lab.devices import (
    claim_template,
    claiming,
    device,
    device_class,
    resource_slice,
    wanted,
)
from stepwell_lab.process import poll
from stepwell_lab.sweep import sweep

CASES, BATCH, PROBES = int(os.environ.get("CLAIM_CASES", 60)), 100, 3
GPU, NIC = "gpu.example.com", "nic.example.com"
OWN = f"device.attributes['{GPU}']"
# Kubernetes 1.34 ignores a class's implicit name, deviceclass.resource.kubernetes.io/CLASS.
EXTENDED = ["example.com/gpu", "example.com/mig"]
CLASSES = [
    device_class(GPU, extendedResourceName=EXTENDED[0]),
    device_class(NIC),
    device_class(GPU, "mig", f"{OWN}.type == 'mig'", extendedResourceName=EXTENDED[1]),
]
LATER_GATES = ["DRADeviceTaints", "DRAExtendedResource"]
SELECTORS = [
    f"device.capacity['{GPU}'].memory.compareTo(quantity('20Gi')) >= 0",
    f"device.capacity['{GPU}'].memory.isLessThan(quantity('40960Mi'))",
    f"device.capacity['{GPU}'].memory == quantity('16384Mi')",
    f"{OWN}.version.isGreaterThan(semver('8.0.0-rc.1'))",
    f"{OWN}.version.major() == 7",
    f"{OWN}.model in ['a', 'b']",
    f"{OWN}.model.startsWith('a') || {OWN}.index % 2 == 1",
    f"has({OWN}.fast) && {OWN}.fast",
    f"'fast' in {OWN}",
    f"{OWN}.?fast.orValue(true)",
    "!has(device.attributes['other.example.com'].name)",
    f"cel.bind(g, {OWN}, g.type == 'gpu' && g.index < 3)",
    f"['a', 'c'].exists(each, each == {OWN}.model)",
]
ROOT = "example.com/root"

pytestmark = pytest.mark.timeout(300 + CASES)


class Case(NamedTuple):
    name: str
    fixtures: list
    residents: list
    probes: list
    is_one_request: bool  # so the order in which the scheduler takes devices cannot matter


class Trial(NamedTuple):
    case: Case
    objects: list  # as the API server held them before the probes came
    bound: int
    said: set  # by the scheduler


def random_gpu(draw, index):
    optional = {"fast": {"bool": draw.random() < 0.5}} if draw.random() < 0.5 else {}
    optional |= {ROOT: draw.choice("xy")} if draw.random() < 0.9 else {}
    return device(
        f"gpu-{index}",
        {"memory": draw.choice(["16Gi", "24Gi", "40Gi"])},
        type=draw.choice(["gpu", "gpu", "mig"]),
        model=draw.choice("abc"),
        index=index,
        version={"version": draw.choice(["7.5.0", "8.0.0", "8.0.0-beta"])},
        **optional,
    )


def random_request(draw, **fields):
    class_name = draw.choice([GPU, GPU, GPU, "mig", NIC])
    selectors = draw.sample(SELECTORS, draw.choice([0, 1, 1, 2]) if class_name != NIC else 0)
    amounts = [{}, {}, {"count": 2}, {"count": 3}]
    amount = draw.choice(amounts + [{"allocationMode": "All"}] * ("name" not in fields))
    return wanted(class_name, *selectors, **amount, **fields)


def random_template(draw, name):
    requests = [
        [random_request(draw, name=f"s{n}") for n in range(2)]
        if draw.random() < 0.25
        else random_request(draw)
        for _ in range(draw.choice([1, 1, 2]))
    ]
    scope = draw.choice([{}, {"requests": ["r0"]}])
    constraints = [{"matchAttribute": ROOT, **scope}] * (draw.random() < 0.3)
    return claim_template(name, *requests, constraints=constraints)


def generate(seed):
    draw, name = Random(seed), f"case-{seed}"
    status = {
        "capacity": {"cpu": "8", "memory": "8Gi", "pods": "50"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    gpus = [random_gpu(draw, index) for index in range(draw.randint(2, 8))]
    nics = [device(f"nic-{n}", **{ROOT: draw.choice("xy")}) for n in range(draw.randint(1, 3))]
    fixtures = [
        node,
        resource_slice(name, GPU, gpus, generation=2),
        resource_slice(name, NIC, nics),
        # Only `All` minds an incomplete pool alike in every version of Kubernetes.
        resource_slice(
            name, "unused.example.com", [], resourceSliceCount=draw.choice([1] * 5 + [2])
        ),
        *[resource_slice(name, GPU, [random_gpu(draw, 9)])] * (draw.random() < 0.2),
        random_template(draw, f"{name}-resident"),
        probe := random_template(draw, f"{name}-probe"),
    ]

    def pods(role, count):
        there = {"nodeSelector": {"case": name}, **claiming(f"{name}-{role}")}
        return [
            workloads.pod(f"{name}-{role}-{n}", labels={"case": name, "role": role}, **there)
            for n in range(count)
        ]

    for each in fixtures:
        each["metadata"]["labels"] = {"case": name}
    [first, *others] = probe["spec"]["spec"]["devices"]["requests"]
    residents = pods("resident", draw.choice([0, 1, 1, 2]))
    return Case(name, fixtures, residents, pods("probe", PROBES), "exactly" in first and not others)


def with_later_features(case):
    """Device taints, and plain requests that a class serves.

    Not `distinctAttribute`: with its gate on, Kubernetes 1.34 allocates devices that break it.
    """
    draw = Random(case.name)
    slices = (each["spec"] for each in case.fixtures if each["kind"] == "ResourceSlice")
    for published in (each for spec in slices for each in spec["devices"]):
        if draw.random() < 0.15:
            effect = draw.choice(["NoSchedule", "NoExecute"])
            published["taints"] = [{"key": "example.com/broken", "effect": effect}]
    for pods in (case.residents, case.probes):
        if draw.random() < 0.35:
            limits = {draw.choice(EXTENDED): str(draw.choice([1, 1, 2, 3]))}
            for pod in pods:
                del pod["spec"]["resourceClaims"]
                pod["spec"]["containers"][0]["resources"]["limits"] = limits
    return case


def create_all(api, objects):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(api.create, objects))


def judged(api, role):
    """The pods of that role, once the scheduler has had its say on each."""

    def if_all_judged():
        found = api.list("Pod", labelSelector=f"role={role}")
        return [found] if all(pod["status"].get("conditions") for pod in found) else None

    [found] = poll(if_all_judged, 120)
    return found


def let_the_scheduler_catch_up(api, name):
    """Watches are ordered: once it has used the newest node and slice, it has seen them all."""
    node = generate(0).fixtures[0] | {"metadata": {"name": name, "labels": {"last": name}}}
    for each in (
        node,
        resource_slice(name, NIC, [device("nic")]),
        claim_template(name, wanted(NIC)),
    ):
        api.create(each)
    assert poll(lambda: not any(node["spec"].get("taints") for node in api.list("Node")), 60)
    api.create(workloads.pod(name, nodeSelector={"last": name}, **claiming(name)))
    assert poll(lambda: "nodeName" in api.get("Pod", name)["spec"], 60)


def try_batch(api, cases):
    create_all(api, [*CLASSES, *(each for case in cases for each in case.fixtures)])
    let_the_scheduler_catch_up(api, "last")
    create_all(api, [pod for case in cases for pod in case.residents])
    objects = defaultdict(list)
    for pod in judged(api, "resident"):
        if "nodeName" in pod["spec"]:
            status = pod["status"]
            [made] = status.get("resourceClaimStatuses") or [status["extendedResourceClaimStatus"]]
            claim = api.get("ResourceClaim", made["resourceClaimName"])
            objects[pod["metadata"]["labels"]["case"]] += [
                pod | {"apiVersion": "v1", "kind": "Pod"},
                claim,
            ]
    create_all(api, [pod for case in cases for pod in case.probes])
    bound, said = Counter(), defaultdict(set)
    for pod in judged(api, "probe"):
        bound[pod["spec"].get("nodeName")] += 1
        said[pod["metadata"]["labels"]["case"]].add(pod["status"]["conditions"][0].get("message"))
    return [
        Trial(c, [*CLASSES, *c.fixtures, *objects[c.name]], bound[c.name], said[c.name])
        for c in cases
    ]


def try_all(plane, cases):
    found = []
    for first in range(0, len(cases), BATCH):
        try:
            found += try_batch(plane.api, cases[first : first + BATCH])
        finally:
            sweep(plane.api)
    return found


@pytest.fixture(scope="module")
def trials(control_plane, release):
    release.install()  # the sweep needs its CRDs
    return try_all(control_plane, [generate(seed) for seed in range(CASES)])


def disagreement(trial):
    manifests = (Manifest("a case", each) for each in (*trial.objects, *trial.case.probes))
    snapshot, memory, _ = load(manifests, now := time.time())
    planned = sum(len(each.pods) for each in decide(snapshot, memory, now)[0].planned)
    agrees = (
        planned == trial.bound if trial.case.is_one_request else bool(planned) == bool(trial.bound)
    )
    fault = f"{trial.case.name}: {planned} planned and {trial.bound} bound: {trial.said}"
    return "" if agrees else fault


def check_agreement(trials):
    faults = list(filter(None, map(disagreement, trials)))
    assert not faults, "\n".join(faults)
    assert 0.25 < sum(bool(trial.bound) for trial in trials) / len(trials) < 0.75


def test_the_model_agrees_with_the_scheduler(trials):
    check_agreement(trials)


@pytest.mark.lab
def test_the_model_agrees_on_device_taints_and_extended_resources():
    cases = [with_later_features(generate(seed)) for seed in range(CASES)]
    with ControlPlane(feature_gates=LATER_GATES) as plane:
        Release(plane).install()
        check_agreement(try_all(plane, cases))


@pytest.mark.parametrize(
    "broken",
    [(allocator, "_holds", lambda *_: True), (device_claims, "_expressions", lambda _: ())],
    ids=["constraints always hold", "selectors select everything"],
)
def test_a_broken_model_is_caught(trials, monkeypatch, broken):
    monkeypatch.setattr(*broken)
    assert any(map(disagreement, trials))
