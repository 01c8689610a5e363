import shutil
import tomllib

import pytest
import yaml

from stepwell.manifests.kinds import WATCHED
from stepwell_lab.chart import CHART
from stepwell_lab.files import bundled, in_checkout
from stepwell_lab.tools import OLDEST_KUBERNETES, LabError

EVERYTHING = {
    "dryRun": True,
    "hold": {"enabled": False},
    "interruptionQueue": "warnings",
    "podDeletionCost": True,
    "flowSchema": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "dashboard": {"enabled": True},
}
DEFAULT_ARGUMENTS = ["run", "--namespace", "stepwell", "--listen", ":8080"]


def pod_spec(deployment):
    return deployment["spec"]["template"]["spec"]


def rights(objects):
    rules = [rule for each in objects for rule in each.get("rules", ())]
    return {
        (group, resource, verb)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_chart_lints_with_no_values(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART).stdout


@pytest.mark.parametrize("version", [OLDEST_KUBERNETES, "v1.30.0-eks-036c24b", "v1.37.1-gke.1100"])
def test_the_chart_admits_the_clouds_versions_of_kubernetes(helm, version):
    assert helm("template", CHART, "--kube-version", version).stdout


def test_the_chart_refuses_a_kubernetes_that_has_no_admission_policies(helm):
    with pytest.raises(LabError, match="requires kubeVersion"):
        helm("template", CHART, "--kube-version", "v1.29.15-gke.1")


def test_the_chart_renders_with_the_reused_values_of_the_previous_release(render):
    assert render({"surge": None, "flowSchema": None}) == render()


def test_the_default_image_tag_is_the_packages_version(rendered):
    project = tomllib.loads(in_checkout("pyproject.toml").read_text())["project"]

    [container] = pod_spec(rendered("Deployment"))["containers"]

    assert container["image"] == f"stepwell:{project['version']}"


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, ""),
        (EVERYTHING, "--dry-run --no-hold --interruption-queue warnings --pod-deletion-cost"),
    ],
)
def test_values_become_flags(rendered, values, flags):
    [container] = pod_spec(rendered("Deployment", values))["containers"]

    assert container["args"] == DEFAULT_ARGUMENTS + flags.split()


def test_a_users_text_stays_text(rendered):
    text = 'a: "b"\n- {{ c }} # d'
    values = {"interruptionQueue": text, "env": [{"name": "NOTE", "value": text}]}

    deployment = rendered("Deployment", values, release="true", namespace="123")

    [container] = pod_spec(deployment)["containers"]
    assert container["args"][-1] == container["env"][0]["value"] == text
    assert container["args"][2] == deployment["metadata"]["namespace"] == "123"
    assert deployment["metadata"]["labels"]["app.kubernetes.io/instance"] == "true"


def test_two_replicas_with_a_budget_are_the_default_and_none_is_valid(rendered):
    assert rendered("Deployment")["spec"]["replicas"] == 2
    assert rendered("PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    assert rendered("Deployment", {"replicaCount": 0})["spec"]["replicas"] == 0


def test_a_users_tolerations_add_to_the_one_for_the_hold(rendered):
    deployment = rendered("Deployment", {"tolerations": [{"key": "system", "operator": "Exists"}]})

    keys = [toleration["key"] for toleration in pod_spec(deployment)["tolerations"]]
    assert keys == ["stepwell.dev/hold", "system"]


def test_a_new_cloud_identity_replaces_the_pods(rendered):
    annotations = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/stepwell"}
    values = {"serviceAccount": {"annotations": annotations}}

    assert rendered("ServiceAccount", values)["metadata"]["annotations"] == annotations
    before, after = (rendered("Deployment", each)["spec"]["template"] for each in ({}, values))
    assert before != after


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 3}, "replicas"),
        ({"replicaCount": -1}, "replicaCount"),
        ({"dryRun": "false"}, "dryRun"),
        ({"hold": {"enable": False}}, "enable"),
        ({"env": [{"name": "PORT", "value": 80}]}, "env/0/value"),
    ],
)
def test_a_wrong_value_is_refused_by_name(render, values, named):
    with pytest.raises(LabError, match=f"(?s)schema.*{named}"):
        render(values)


def test_values_kept_from_a_release_without_the_flow_schema_still_render(render):
    assert "FlowSchema" not in {each["kind"] for each in render({"flowSchema": None})}


def test_no_rule_has_a_wildcard_or_reaches_secrets_and_none_deletes(render):
    granted = rights(render(EVERYTHING))

    assert ("", "nodes", "patch") in granted
    assert not [right for right in granted if "*" in "".join(right) or "secrets" in right]
    assert not [right for right in granted if right[2].startswith("delete")]


def test_turning_the_hold_off_takes_away_the_right_to_patch_pods(render):
    without = render({"hold": {"enabled": False}})

    assert rights(render()) - rights(without) == {
        ("", "pods", "patch"),
        ("apps", "replicasets", "get"),
    }
    assert "ValidatingAdmissionPolicy" not in {each["kind"] for each in without}


def test_a_packaged_chart_carries_the_repositorys_crds(helm, render, tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    [archive] = tmp_path.glob("*.tgz")

    found = [each for each in render(chart=archive) if each["kind"] == "CustomResourceDefinition"]

    sources = [yaml.safe_load(path.read_bytes()) for path in sorted(bundled("crds").glob("*.yaml"))]
    assert [each["spec"] for each in found] == [each["spec"] for each in sources]
    assert {each["spec"]["names"]["kind"] for each in found} == {"NodeGroup", "NodeBudget"}


def test_a_copy_that_lost_its_link_to_the_crds_says_so(render, tmp_path):
    copy = shutil.copytree(CHART, tmp_path / "copy", ignore=shutil.ignore_patterns("definitions"))

    with pytest.raises(LabError, match="must link to the repository's crds/"):
        render(chart=copy)


def test_every_kind_that_is_watched_may_be_listed_and_watched(render):
    granted = rights(render())
    needed = {
        (k.api_version.rpartition("/")[0], k.plural, verb)
        for k in WATCHED
        for verb in ("list", "watch")
    }
    assert needed <= granted
