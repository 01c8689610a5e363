import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from stepwell.cli.main import app
from stepwell.simulator.summary import Comparison, to_json
from stepwell.simulator.trace import read_trace
from stepwell.simulator.values import Conditions
from tests.simulator.inputs import group, outcome

TRACE = """name,start,duration,cpu,memory
a,0,10h,1500m,1Gi
b,1h,10h,1500m,1Gi
instant,2h,0,100m,1Gi
huge,3h,1h,500,1Gi
"""
FLAGS = ["simulate", "-f", "spot.yaml", "on-demand.yaml", "--trace", "t.csv"]
CALM = ["--shortages-per-day=0", "--interruptions-per-day=0"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TRACE)
    for body in (
        group("spot", "Spot", hourlyPrice=1),
        group("on-demand", "OnDemand", hourlyPrice=4),
        group("large", "Spot", "m5.xlarge", hourlyPrice=0.5),
    ):
        Path(f"{body['metadata']['name']}.yaml").write_text(yaml.safe_dump(body))


def simulate(*flags):
    return CliRunner().invoke(app, [*FLAGS, *flags], catch_exceptions=False)


def test_two_ladders_are_priced_beside_the_baseline():
    result = simulate(*CALM, "--compare", "on-demand.yaml", "large.yaml", "-o", "json")

    ladder = json.loads(result.stdout)
    baseline, compared = ladder["baseline"], ladder["compared"]
    assert (ladder["pods"], ladder["finished"], ladder["unfit"]) == (4, 3, 1)
    # Two nodes for ten hours, and each for a boot before and a wait after.
    assert 20 < ladder["cost"] < 21
    assert 80 < baseline["cost"] < 84
    assert (ladder["spotShare"], baseline["spotShare"]) == (1, 0)
    assert 48 <= ladder["wait"]["worst"] <= 80
    assert [each["name"] for each in ladder["groups"]] == ["spot", "on-demand"]
    assert [each["name"] for each in compared["groups"]] == ["large", "on-demand"]
    assert 5.5 < compared["cost"] < 6  # one node holds both
    assert ladder["savingFromSpot"] == pytest.approx(0.75, abs=0.01)
    assert ladder["savingFromPacking"] == pytest.approx(0, abs=0.01)
    assert not ladder["spotPriceAssumed"]
    assert "1 pod that no group holds: huge" in result.stderr


def test_a_spot_group_without_a_price_has_its_discount_marked_as_assumed():
    Path("spot.yaml").write_text(yaml.safe_dump(group("spot", "Spot")))
    result = simulate(*CALM, "--report", "r.html")
    assert "Saving from spot prices (assumed)" in result.stdout
    assert "Saved by assumed spot prices" in Path("r.html").read_text()


def test_a_long_shortage_sends_the_pods_to_on_demand():
    Path("t.csv").write_text("start,duration,cpu,memory\n0,0,1,1Gi\n24h,1h,1,1Gi\n")

    result = simulate("--shortages-per-day=24", "--shortage-length=700h", "--boot-delay=5m")

    rows = {line.split("  ")[0]: line.split() for line in result.stdout.splitlines()}
    assert 4 < float(rows["on-demand"][1]) < 6
    assert rows["Wait, worst"][-1] == "min"
    assert "Replaying 2 pods" in result.stderr


def test_the_flags_default_to_the_replays_own_conditions():
    usual = json.loads(simulate("-o", "json").stdout)["conditions"]
    nothing = outcome()
    assert usual == to_json(Comparison(Conditions(), nothing, nothing))["conditions"]


def test_deletion_costs_are_turned_on_by_their_flag():
    result = simulate("--pod-deletion-cost", "-o", "json")
    assert json.loads(result.stdout)["conditions"]["podDeletionCost"] is True


def test_the_same_seed_gives_the_same_bytes():
    def run(seed, hash_seed):
        spot_market = ["--shortages-per-day=6", "--interruptions-per-day=6", f"--seed={seed}"]
        done = subprocess.run(
            [sys.executable, "-m", "stepwell", *FLAGS, *spot_market, "-ojson", "--report=r.html"],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, Path("r.html").read_bytes()

    first = run(1, "1")
    assert run(1, "2") == first
    assert json.loads(run(2, "1")[0])["groups"] != json.loads(first[0])["groups"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--trace", "missing.csv"], "missing.csv: No such file"),
        (["--trace", "spot.yaml"], "spot.yaml:1: found no header"),
        (["--compare", "t.csv"], "t.csv:1: expected an object"),
        (["-f", "spot.yaml"], "duplicate name"),
        (["--trace", "-", "--compare", "-"], "only one input"),
        (["--report", "t.csv"], "is one of the inputs"),
        (["--report", "missing/r.html"], "a folder that exists"),
        (["--boot-delay", "soon"], '--boot-delay: "soon" is not a duration'),
        (["--shortage-length", "0"], "--shortage-length: 0 is not from 1 s"),
        (["--shortages-per-day", "nan"], "--shortages-per-day: nan is not from 0"),
        (["--interruptions-per-day", "-1"], "--interruptions-per-day: -1 is not from 0"),
    ],
)
def test_bad_input_is_refused_before_the_replay(flags, message):
    result = simulate(*flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "Replaying" not in result.stderr


def test_the_example_trace_reads_without_a_note():
    trace = read_trace(str(Path(__file__).parents[2] / "examples" / "trace.csv"))
    assert (len(trace.pods), trace.notes) == (154, [])
