"""The commands that read or change a live cluster, against the lab."""

import json
import sys

import pytest
import structlog
import yaml
from typer.testing import CliRunner

from stepwell.cli.cluster import connect
from stepwell.cli.main import app
from stepwell.cli.plan_live import read_live
from stepwell.offline.files import read_manifests
from stepwell_lab import workloads
from stepwell_lab.process import free_ports, run
from stepwell_providers.values import Taint
from tests.offline.dumps import worker

LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"


@pytest.fixture
def stepwell(lab, monkeypatch):
    """Runs a command in this process. Gives its output, as JSON if that was asked for."""
    for name, value in lab.environment().items():
        monkeypatch.setenv(name, value)

    def stepwell(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "json" in arguments else result.output

    yield stepwell
    structlog.reset_defaults()


def add_node(lab, name, group, *, gpus=0, spec=(), labels=(), annotations=()):
    metadata = {
        "name": name,
        "labels": {"stepwell.dev/node-group": group, **dict(labels)},
        "annotations": dict(annotations),
    }
    status = {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "50", "nvidia.com/gpu": str(gpus)}}
    body = {"metadata": metadata, "spec": dict(spec), "status": status}
    lab.api.create({"apiVersion": "v1", "kind": "Node", **body})


def add_volume(lab, name, storage_class):
    access = {"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class}
    source = {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": name}}
    volume = {**access, **source, "capacity": {"storage": "100Gi"}}
    volume["claimRef"] = {"namespace": "default", "name": name}
    claim = {**access, "volumeName": name, "resources": {"requests": {"storage": "100Gi"}}}
    for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim)):
        lab.api.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec})


def test_the_commands_tell_the_story_of_a_fallback(lab, stepwell, tmp_path):
    lab.add_group("spot", "m5.large", spot=True, priority=20, hourlyPrice=0.03)
    lab.add_group("on-demand", "m5.large", priority=10, hourlyPrice=0.1)
    lab.add_group("tiny", "t3.micro", priority=30)
    budget = {"metadata": {"name": "all"}, "spec": {"maxHourlyCost": 5}}
    lab.api.create({"apiVersion": "stepwell.dev/v1", "kind": "NodeBudget", **budget})
    lab.cloud.set_stock("spot", 0)
    lab.start_operator()
    lab.api.create(workloads.pod("bare", cpu="1", memory="2Gi"))
    lab.api.create(workloads.pod("huge", cpu="64"))
    lab.api.create(workloads.pod("gated", schedulingGates=[{"name": "example.com/wait"}]))
    lab.wait_for(lambda: lab.running("bare") and lab.status("on-demand")["nodes"]["ready"])
    [node] = [node["metadata"]["name"] for node in lab.nodes()]

    status = stepwell("status", "-o", "json")
    assert [group["name"] for group in status["groups"]] == ["tiny", "spot", "on-demand"]
    assert (status["leader"]["namespace"], status["hourlyCost"]) == ("stepwell", 0.1)
    table = stepwell("status")
    assert "sold out" in table
    assert "0.10 of 5.00 USD an hour" in table

    huge = stepwell("why", "default/huge", "-o", "json")
    assert huge["state"] == "Unplaced"
    assert [rung["group"] for rung in huge["groups"]] == ["tiny", "spot", "on-demand"]
    assert all("CPU" in rung["reason"] for rung in huge["groups"])
    assert "scheduling gate" in stepwell("why", "default/gated")
    assert f"is bound to {node}" in stepwell("why", "bare")
    assert "scheduling gate" in stepwell("why", "pod", "gated", "-n", "default")
    waiting = stepwell("why", "-o", "json")["waiting"]
    assert {each["workload"] for each in waiting} == {"default/huge", "default/gated"}
    assert "No pod waits" in stepwell("why", "-n", "kube-system")
    assert "is kept: default/bare" in stepwell("why", f"node/{node}")
    assert "there is no pod default/nope" in stepwell("why", "default/nope", status=2)

    idle = stepwell("idle", "-o", "json")
    [room], [kept] = idle["room"], idle["kept"]
    assert (room["group"], kept["node"]) == ("on-demand", node)
    assert room["monthlyCost"] == pytest.approx(73 * (1 - 1 / 1.93), abs=0.5)

    # A machine on its way is not planned again, and a file adds to what is there.
    lab.kubelets.configure(joins=False)
    lab.api.create(workloads.pod("next", cpu="1500m", memory="2Gi"))
    lab.wait_for(lambda: lab.status("on-demand")["nodes"]["upcoming"] == 1)
    assert stepwell("plan", "--live", "-o", "json")["scaleUp"] == []
    planned = stepwell("why", "default/next", "-o", "json")
    tiny, spot, chosen = (rung["reason"] for rung in planned["groups"])
    assert (planned["group"], chosen) == ("on-demand", "chosen")
    assert "memory" in tiny
    assert spot.startswith("sold out")
    more = tmp_path / "more.yaml"
    more.write_text(yaml.safe_dump(workloads.deployment("more", 3, cpu="1500m", memory="2Gi")))
    [bought] = stepwell("plan", "--live", "-f", more, "-o", "json")["scaleUp"]
    assert (bought["group"], bought["nodes"]) == ("on-demand", 3)

    assert "an operator is running" in stepwell("release", status=1)
    lab.api.patch(
        "NodeGroup", "spot", {"metadata": {"annotations": {"stepwell.dev/paused": "all"}}}
    )
    assert stepwell("release", "spot") == "nodegroup/spot released\n"


def test_a_file_stands_in_for_the_clusters_object_of_that_name(lab, stepwell, tmp_path):
    offline = {"instanceTypes": ["m5.large"], "zones": ["us-east-1a"]}
    cloud = {"aws": {"region": "us-east-1", "autoScalingGroup": "a"}}
    group = lab.add_node_group("a", **cloud, **offline, maxNodes=2)
    lab.add_node_group("unread", aws={"region": "us-east-1", "autoScalingGroup": "b"})
    lab.deploy("web", 3, cpu="1500m")
    lab.wait_for(lambda: lab.unschedulable("web") == 3)
    assert stepwell("plan", "--live", "-o", "json")["scaleUp"][0]["nodes"] == 2
    edited = {**group, "metadata": {"name": "a"}, "spec": group["spec"] | {"maxNodes": 9}}
    files = tmp_path / "files.yaml"
    files.write_text(yaml.safe_dump_all([edited, workloads.deployment("web", 5, cpu="1500m")]))
    assert stepwell("plan", "--live", "-f", files, "-o", "json")["scaleUp"][0]["nodes"] == 5
    assert "is stopped, or is a dry run" in stepwell("status")


@pytest.mark.usefixtures("stepwell")
def test_the_operators_surge_setting_holds_though_a_file_changes_every_group(lab, tmp_path):
    offline = {"instanceTypes": ["m5.large"], "zones": ["us-east-1a"]}
    group = lab.add_node_group("a", aws={"region": "us-east-1", "autoScalingGroup": "a"}, **offline)
    lab.api.patch("NodeGroup", "a", {"status": {"surgeEnabled": True}}, subresource="status")
    file = tmp_path / "group.yaml"
    spec = group["spec"] | {"instanceTypes": ["m5.xlarge"]}
    file.write_text(yaml.safe_dump({**group, "metadata": {"name": "a"}, "spec": spec}))
    with connect(None, None) as api:
        assert read_live(api, read_manifests([str(file)]), now=0).snapshot.options.surge


def test_under_a_dry_run_the_commands_agree_with_its_log_and_it_waits_as_a_leader_would(
    lab, stepwell
):
    lab.add_group("web", "m5.large", hourlyPrice=0.1)
    lab.add_group(
        "typo",
        "m5.large",
        schedules=[{"cron": "0 8 * * *", "duration": "1h", "timeZone": "PST", "minNodes": 1}],
    )
    lab.add_group(
        "spare",
        "m5.large",
        scaleDown={"after": "6s"},
        priority=-1,
        hourlyPrice=0.1,
        node={"taints": [{"key": "spare"}]},
    )
    lab.kubelets.configure("spare", taints=[Taint("spare")])
    lab.cloud.set_desired("spare", 1)
    lab.wait_for(lambda: lab.ready_nodes() == {"spare": 1})
    lab.deploy("api", 2, cpu="1500m")
    operator = lab.start_operator("--dry-run", wait=False)

    def said(event):
        return [each for each in operator.log() if each["event"] == event]

    lab.wait_for(lambda: [each for each in said("would request") if each["nodes"] == 2])
    lab.stays(lambda: not said("would remove"), 2)
    [waiting] = stepwell("why", "deploy/api", "-o", "json")["waiting"]
    assert (waiting["pods"], waiting["oldest"]["group"]) == (2, "web")
    assert "has an invalid spec" in stepwell("why", "deployments.apps", "api")
    assert "no unfinished pod" in stepwell("why", "sts/api", status=2)
    assert [(r["group"], r["monthlyCost"]) for r in stepwell("idle", "-o", "json")["room"]] == [
        ("spare", 73)
    ]
    assert "dry run" in stepwell("status")
    lab.wait_for(lambda: said("would remove"))
    assert not (lab.writes() or said("no group fits"))


def test_idle_assess_and_import_need_no_node_group(lab, stepwell):
    for each in (worker("a"), worker("b")):
        lab.api.create(each)
    [room] = stepwell("idle", "-o", "json")["room"]
    assert (room["group"], room["monthlyCost"]) == ("web", 140.16)
    found = stepwell("assess", "-o", "json")
    assert (found["now"]["hourlyCost"], found["after"]["nodes"]) == (0.192, 0)
    assert "eksNodeGroup" in stepwell("import", "nodes")


def test_idle_prices_the_volumes_that_no_pod_uses(lab, stepwell):
    fast = {"provisioner": "ebs.csi.aws.com", "parameters": {"type": "gp3"}}
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    lab.api.create({**kind, "metadata": {"name": "fast"}, **fast})
    for name, storage_class in (("used", "fast"), ("left", "fast"), ("odd", "other")):
        add_volume(lab, name, storage_class)
    mount = {"name": "data", "persistentVolumeClaim": {"claimName": "used"}}
    lab.api.create(workloads.pod("db", volumes=[mount]))
    volumes = stepwell("idle", "-o", "json")["volumes"]
    assert [(v["claim"], v["monthlyCost"]) for v in volumes] == [
        ("default/left", 8.0),
        ("default/odd", None),
    ]
    assert "Total: 8.00 USD a month" in stepwell("idle")


def test_a_nodes_own_settings_outrank_its_groups_until_they_are_unset(lab, stepwell):
    settings = {"gpu": {"slotsPerGPU": 10}, "overcommit": {"cpu": 4}, "tags": ["a"]}
    lab.add_group("gpu", "g4dn.12xlarge", node=settings)
    add_node(lab, "n", "gpu", gpus=2)
    add_node(lab, "plain", "gpu")

    def values(*arguments):
        found = stepwell("node", *arguments, "-o", "json")["settings"]
        return [tuple(found[key].values()) for key in ("cpu-rate", "slots", "tags")]

    inherited = [(4, "group"), (20, "group"), (["a"], "group")]
    assert values("show", "n") == inherited
    own = [(2, "node"), (13, "node"), (["b", "c"], "node")]
    assert values("set", "n", "cpu-rate=2", "gpus.1.slots=3", "tags=b,c") == own
    for node, setting, cause in (
        ("n", "cpu-rate=0.5", "expected a rate"),
        ("n", "slot=1", "slots"),
        ("n", "gpus.2.slots=1", "has 2 GPUs"),
        ("n", "slots=5", "gpus.1.slots is set"),
        ("plain", "slots=5", "no GPU"),
        ("nope", "tags=a", "there is no node"),
    ):
        assert cause in stepwell("node", "set", node, "memory-rate=9", setting, status=2)
    assert values("show", "n") == own
    assert values("set", "n", "cpu-rate-", "gpus.1.slots=", "tags=") == inherited
    assert not lab.api.get("Node", "n")["metadata"].get("annotations")


def test_release_undoes_what_is_stepwells_and_nothing_else(lab, stepwell):
    lab.add_group("a", "m5.large")
    finalizers = {"finalizers": ["stepwell.dev/drain", "example.com/theirs"]}
    lab.api.patch("NodeGroup", "a", {"metadata": finalizers})
    keys = ["stepwell.dev/hold", "stepwell.dev/draining", "stepwell.dev/unneeded", "theirs"]
    spec = {"unschedulable": True, "taints": [{"key": key, "effect": "NoSchedule"} for key in keys]}
    labels = {LOAD_BALANCERS: "", "team": "x"}
    state = {"stepwell.dev/state": json.dumps({"cordoned": True, "labels": list(labels)})}
    add_node(lab, "ours", "a", spec=spec, labels=labels, annotations=state)
    add_node(lab, "users", "deleted-group", spec=spec, labels=labels)

    assert "did you mean" in stepwell("release", "aa", status=2)
    assert stepwell("release").split()[::2] == ["node/ours", "node/users", "nodegroup/a"]
    for name, is_users in (("ours", False), ("users", True)):
        node = lab.api.get("Node", name)
        taints = [t["key"] for t in node["spec"]["taints"] if "kubernetes.io" not in t["key"]]
        assert (taints, node["metadata"]["labels"]["team"]) == (["theirs"], "x")
        assert node["spec"].get("unschedulable", False) == is_users
        assert (LOAD_BALANCERS in node["metadata"]["labels"]) == is_users
    assert lab.api.get("NodeGroup", "a")["metadata"]["finalizers"] == ["example.com/theirs"]
    assert stepwell("release") == "nodegroup/a released\n"


@pytest.mark.parametrize(
    "command", ["status", "why a/b", "idle", "assess", "node show n", "plan --live", "release"]
)
def test_an_unreachable_cluster_is_one_line(tmp_path, command):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "closed", "context": {"cluster": "c"}}],
    }
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    flags = ["--kubeconfig", str(tmp_path / "config"), "--context", "closed"]
    result = CliRunner().invoke(app, [*command.split(), *flags], catch_exceptions=False)
    structlog.reset_defaults()
    assert (result.exit_code, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"error: cannot reach {server}: ")


def test_reading_commands_load_neither_kopf_nor_a_cloud_sdk(cluster):
    script = """
import sys
from stepwell.cli.main import app
for command in (["status"], ["idle"], ["plan", "--live"]):
    app(command, standalone_mode=False)
print(sorted({"kopf", "boto3", "google.cloud.compute_v1"} & set(sys.modules)))
"""
    output = run([sys.executable, "-c", script], cluster.environment()).stdout
    assert output.endswith("Nothing to buy.\n[]\n")
