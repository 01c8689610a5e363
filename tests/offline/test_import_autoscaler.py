import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlparse

import pytest
import yaml

from tests.offline.objects import buys, workload

AWS = ["--cloud-provider=aws", "--expander=priority"]
DISCOVERY = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled"
PROSE = """Cluster-autoscaler status at 2023-05-01 10:00:00 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=2 unready=0)

NodeGroups:
  Name:        eks-spot-1a2b
  Health:      Healthy (ready=2 cloudProviderTarget=2 (minSize=1, maxSize=7))
"""
STRUCTURED = """time: 2025-05-01 10:00:00.5 +0000 UTC
nodeGroups:
- name: eks-spot-1a2b
  health: {status: Healthy, cloudProviderTarget: 2, minSize: 1, maxSize: 7}
"""


def autoscaler(*args, command=("./cluster-autoscaler",), env=None):
    variables = [{"name": k, "value": v} for k, v in (env or {"AWS_REGION": "eu-west-1"}).items()]
    image = "example.com/cluster-autoscaler:v1.32.0"
    container = {"image": image, "command": list(command), "args": list(args), "env": variables}
    return workload(name="scaler", pod={"containers": [{"name": "sidecar"}, container]})


def config_map(name, **data):
    metadata = {"name": f"cluster-autoscaler-{name}", "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def priorities(ranks):
    return config_map("priority-expander", priorities=yaml.safe_dump(ranks))


def nodes(*names):
    return [f"--nodes=0:5:{name}" for name in names]


@pytest.fixture
def run(stepwell):
    def run(*objects, flags=()):
        text = yaml.safe_dump_all(objects)
        return stepwell("import", "cluster-autoscaler", "-f", "-", *flags, stdin=text)

    return run


def specs(result):
    assert result.exit_code == 0, result.stderr
    return {each["metadata"]["name"]: each["spec"] for each in yaml.safe_load_all(result.stdout)}


def ranks(result):
    return {name: spec["priority"] for name, spec in specs(result).items()}


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ({10: [".*"], 50: [".*spot.*"], 30: ["gpu"]}, [50, 50, 10]),
        ({9: ["^spot"], 100: ["od$"]}, [9, 0, 100]),
        ({0: ["spot"]}, [0, 0, -1]),
        ({-1: ["^spot"], -5: ["gpu"]}, [-1, -2, -2]),
        ({7: [r"^[[:alpha:]]+-\pL\z"], 8: ["(?i)GPU"]}, [7, 8, 0]),
    ],
)
def test_groups_rank_as_the_priority_expander_ranks_them(run, patterns, expected):
    names = ["spot-a", "gpu-spot", "cpu-od"]
    result = run(autoscaler(*AWS, *nodes(*names)), priorities(patterns))
    assert ranks(result) == dict(zip(names, expected, strict=True))


def test_a_pattern_that_would_backtrack_for_ever_does_not(run):
    result = run(autoscaler(*AWS, *nodes("a" * 60)), priorities({5: ["(a+)+b"]}))
    assert "matches no group" in result.stderr


def test_a_config_map_that_the_autoscaler_ignores_is_ignored(run):
    result = run(autoscaler(AWS[0], *nodes("a", "b")), priorities({5: ["a"]}))
    assert ranks(result) == {"a": 0, "b": 0}
    assert "--expander does not name priority" in result.stderr


def test_flags_become_settings_and_the_rest_get_remarks(run, plan):
    flags = (
        "--scale-down-unneeded-time=1.5h --max-node-provision-time 90s --scale-down-enabled=false"
    )
    flags += " --startup-taint=cni --cores-total=0:64 --scale-down-utilization-threshold=0.6 --v=4"
    result = run(autoscaler(*AWS, "--nodes", "1:9:My_ASG", *flags.split()))
    assert specs(result) == {
        "my-asg": {
            "priority": 0,
            "minNodes": 1,
            "maxNodes": 9,
            "aws": {"region": "eu-west-1", "autoScalingGroup": "My_ASG"},
            "node": {"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]},
            "scaleUp": {"provisionTimeout": "90s"},
            "scaleDown": {"policy": "Never", "after": "90m"},
            "replace": {"unhealthyAfter": "Never"},
        },
        "cluster-total": {"resources": {"cpu": "64"}},
    }
    for remark in [
        "--scale-down-utilization-threshold",
        "--v",
        "status.instanceTypes",
        "is missing",
    ]:
        assert remark in result.stderr
    assert buys(plan(result.stdout, workload(replicas=2))) == {"my-asg": 2}


@pytest.mark.parametrize(("value", "settings"), [("false", {"localData": "Evict"}), ("true", None)])
def test_the_flag_for_local_storage_waives_local_data_and_never_volumes(run, value, settings):
    result = run(autoscaler(*AWS, *nodes("a"), f"--skip-nodes-with-local-storage={value}"))
    assert specs(result)["a"].get("scaleDown") == settings


@pytest.mark.parametrize(
    ("flag", "after"),
    [
        ("--scale-down-unready-time=1h", "60m"),
        ("--scale-down-unready-time=0s", "1s"),
        ("--scale-down-unready-enabled=false", "Never"),
        ("--scale-down-enabled=false", "Never"),
    ],
)
def test_the_unready_time_becomes_the_wait_before_a_repair(run, flag, after):
    result = run(autoscaler(*AWS, *nodes("a"), flag))
    assert specs(result)["a"]["replace"] == {"unhealthyAfter": after}


def test_a_shell_command_and_variables_are_read(run):
    script = "exec ./cluster-autoscaler --cloud-provider=aws \\\n --nodes=0:$(MOST):${GROUP}"
    result = run(autoscaler(script, command=["sh", "-ec"], env={"MOST": "4", "GROUP": "a"}))
    assert specs(result)["a"]["maxNodes"] == 4
    assert "spec.aws.region is a placeholder" in result.stderr


def test_names_that_clash_or_run_long_stay_apart(run):
    names = list(specs(run(autoscaler(*AWS, *nodes("a-b", "A_b", "x" * 70, "x" * 71)))))
    assert (len(names), names[0], max(map(len, names))) == (4, "a-b", 63)


@pytest.mark.parametrize("status", [PROSE, STRUCTURED], ids=["prose", "yaml"])
def test_discovered_groups_are_named_by_the_status(run, status):
    objects = autoscaler(*AWS, DISCOVERY), priorities({5: ["spot"]})
    result = run(*objects, config_map("status", status=status), flags=["--nodes=0:2:extra"])
    sizes = {
        name: (s["priority"], s["minNodes"], s["maxNodes"]) for name, s in specs(result).items()
    }
    assert sizes == {"eks-spot-1a2b": (5, 1, 7), "extra": (0, 0, 2)}
    assert "groups from the status ConfigMap: eks-spot-1a2b" in result.stderr


def test_gce_patterns_match_the_whole_url(run, plan):
    url = (
        "https://content.googleapis.com/compute/v1/projects/my-project/zones/{}/instanceGroups/mig"
    )
    groups = nodes(url.format("us-east1-b"), url.format("us-east1-c"))
    result = run(
        autoscaler("--expander=priority", *groups), priorities({5: ["east1-c/"], 9: ["^mig"]})
    )
    (name, best), (_, other) = specs(result).items()
    assert (best["priority"], other["priority"]) == (5, 0)
    assert best["gcp"] == {"project": "my-project", "zone": "us-east1-c", "instanceGroup": "mig"}
    assert buys(plan(result.stdout, workload())) == {name: 1}


ONE = autoscaler(*AWS, *nodes("a"))
BAD = {
    "no Deployment runs": [workload()],
    "several autoscalers": [ONE, ONE],
    "get configmap cluster-autoscaler-status": [autoscaler(*AWS, DISCOVERY)],
    "aws and gce": [autoscaler("--cloud-provider=azure")],
    "named by its URL": [autoscaler(*nodes("a"))],
    "MIN:MAX:NAME": [autoscaler(*AWS, "--nodes=a")],
    "minimum is over": [autoscaler(*AWS, "--nodes=3:1:a")],
    "has a variable": [autoscaler(*AWS, *nodes("$(SECRET)"))],
    "expected a duration": [autoscaler(*AWS, *nodes("a"), "--scale-down-unneeded-time=10")],
    "not a regular expression": [ONE, priorities({1: ["*spot*"]})],
    "'high' is not a whole number": [ONE, priorities({"high": ["a"]})],
    "data.priorities": [ONE, config_map("priority-expander", priorities={1: ["a"]})],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_exits_2(run, message):
    result = run(*BAD[message])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


class Cluster(BaseHTTPRequestHandler):
    """Lists Deployments in two pages, and the ConfigMaps of one namespace."""

    def do_GET(self):
        url = urlparse(self.path)
        query = parse_qs(url.query)
        page = {"apiVersion": "apps/v1", "metadata": {}, "items": []}
        if url.path == "/api/v1/namespaces/scaling/configmaps":
            maps = [priorities({5: ["spot"]}), config_map("status", status=STRUCTURED)]
            name = query["fieldSelector"][0].removeprefix("metadata.name=")
            page["items"] = [each for each in maps if each["metadata"]["name"] == name]
        elif "continue" in query:
            page["items"] = [autoscaler(*AWS, DISCOVERY, "--namespace=scaling")]
        else:
            page |= {"items": [workload()], "metadata": {"continue": "next"}}
        if url.path.startswith("/closed"):
            page = {"kind": "Status", "code": 403, "message": "deployments.apps is forbidden"}
        self.send_response(page.get("code", 200))
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def kubeconfig(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Cluster) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        servers = {"open": url, "closed": f"{url}/closed"}
        config = {
            "current-context": "closed",
            "clusters": [{"name": n, "cluster": {"server": s}} for n, s in servers.items()],
            "contexts": [{"name": n, "context": {"cluster": n}} for n in servers],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        yield tmp_path / "config"
        server.shutdown()


def test_a_live_autoscaler_is_read_from_the_chosen_context(stepwell, kubeconfig):
    result = stepwell("import", "cluster-autoscaler", "--kubeconfig", kubeconfig, "--context=open")
    assert ranks(result) == {"eks-spot-1a2b": 5}


def test_a_cluster_that_refuses_exits_2(stepwell, kubeconfig):
    result = stepwell("import", "cluster-autoscaler", "--kubeconfig", kubeconfig)
    assert result.exit_code == 2
    assert "cannot list Deployments: deployments.apps is forbidden" in result.stderr
