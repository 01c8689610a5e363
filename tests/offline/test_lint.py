import json

import pytest
import yaml

from tests.offline.objects import buys, group, workload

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
