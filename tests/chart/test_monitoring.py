import json
import re

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from stepwell_lab.process import LOOPBACK, Process, free_ports
from stepwell_lab.tools import tool


@pytest.fixture
def rules(rendered):
    return rendered("PrometheusRule", {"prometheusRule": {"enabled": True}})["spec"]


@pytest.fixture
def panel_targets(rendered):
    config_map = rendered("ConfigMap", {"dashboard": {"enabled": True}})
    dashboard = json.loads(config_map["data"]["stepwell.json"])
    return [target for panel in dashboard["panels"] for target in panel["targets"]]


def test_prometheus_loads_the_alerts_and_the_dashboards_queries(rules, panel_targets, tmp_path):
    queries = [
        re.sub(r"\$__(rate_interval|range)", "5m", target["expr"]) for target in panel_targets
    ]
    records = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    groups = [*rules["groups"], {"name": "panels", "rules": records}]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
    (tmp_path / "prometheus.yml").write_text("rule_files: [rules.yaml]")
    address = f"{LOOPBACK}:{free_ports(1)[0]}"

    command = [tool("prometheus"), f"--web.listen-address={address}"]
    prometheus = Process(command, {}, tmp_path / "prometheus.log")
    try:
        prometheus.wait_until(lambda: "Server is ready" in prometheus.output(), "ready")
        loaded = urllib3.request("GET", f"http://{address}/api/v1/rules").json()["data"]["groups"]
    finally:
        prometheus.kill()

    assert sizes(loaded) == sizes(groups)


def sizes(groups):
    return {group["name"]: len(group["rules"]) for group in groups}


def test_the_service_monitor_leads_to_the_operators_port(render):
    values = {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}}
    objects = {each["kind"]: each for each in render(values)}
    monitor, service = objects["ServiceMonitor"], objects["Service"]
    pod = objects["Deployment"]["spec"]["template"]
    [container], [port] = pod["spec"]["containers"], service["spec"]["ports"]

    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == port["name"]
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": 8080}]


def needs(query, captions):
    """The metrics of a query, each with the labels and label values that it is asked for."""
    groupings = " ".join(re.findall(r"\b(?:by|on|without) ?\(([^)]*)\)", query))
    shared = re.findall(r"\w+", groupings) + re.findall(r"(?:\$labels\.|\{\{)(\w+)", captions)
    for metric, selector in re.findall(r"(stepwell_\w+)(?:\{([^}]*)\})?", query):
        yield from ((metric, label) for label in ["__name__", *shared])
        yield from ((metric, *pair) for pair in re.findall(r'(\w+)!?="([^"]*)"', selector))


def served(metrics):
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            for label, value in {"__name__": sample.name, **sample.labels}.items():
                yield from [(sample.name, label), (sample.name, label, value)]


def test_every_query_names_only_what_a_running_operator_serves(lab, rules, panel_targets):
    alerts = [rule for group in rules["groups"] for rule in group["rules"]]
    queries = [(alert["expr"], str(alert["annotations"])) for alert in alerts]
    queries += [(target["expr"], target.get("legendFormat", "")) for target in panel_targets]
    assert all(any(needs(*query)) for query in queries)
    wanted = {need for query in queries for need in needs(*query)}
    # A shortage, a fallback and a removal, so that every counter has a sample.
    lab.add_group("spot", "m5.large", spot=True, priority=1)
    lab.add_group("on-demand", "m5.large", scaleDown={"after": "1s"})
    lab.cloud.set_stock("spot", 0)
    operator = lab.start_operator()
    lab.deploy("web", 1)
    lab.wait_for(lab.running)
    lab.scale("web", 0)

    lab.wait_for(lambda: operator.metric("stepwell_removed_nodes_total"), timeout=60)

    assert wanted - set(served(operator.metrics())) == set()
