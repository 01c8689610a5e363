"""The page of `stepwell assess --report`, in a browser."""

import json
from pathlib import Path

import pytest

from tests.offline.dumps import as_dump, three_nodes
from tests.simulator.browser import evaluate

EXAMPLE = Path(__file__).parents[2] / "examples" / "cluster.json"
MEASURES = """{
  areas: all(".fleet").map(fleet => [...fleet.children].map(b => b.offsetWidth * b.offsetHeight)),
  blockers: all(".blocker").length,
  overflow: view.document.documentElement.scrollWidth - view.innerWidth,
  fetched: view.performance.getEntriesByType("resource").length,
  text: view.document.body.innerText,
}"""


@pytest.fixture
def report(stepwell, tmp_path):
    def run(dump):
        page = tmp_path / "page.html"
        result = stepwell("assess", "-f", "-", "-o", "json", "--report", page, stdin=dump)
        return page.read_text(encoding="utf-8"), json.loads(result.stdout)

    return run


def test_the_page_draws_each_fleet_with_an_area_for_its_bill_and_fits_a_phone(report, tmp_path):
    page, figures = report(EXAMPLE.read_text())
    drawn = evaluate(page, MEASURES, tmp_path, width=360)
    now, after = drawn["areas"]
    assert [len(now), len(after)] == [figures[each]["nodes"] for each in ("now", "after")]
    bills = figures["after"]["hourlyCost"] / figures["now"]["hourlyCost"]
    assert sum(after) / sum(now) == pytest.approx(bills, abs=0.03)
    assert drawn["blockers"] == len(figures["blockers"]) > 0
    assert (drawn["overflow"] <= 0, drawn["fetched"]) == (True, 0)
    assert all(assumption in drawn["text"] for assumption in figures["assumptions"])


def test_names_stay_text_and_no_environment_or_annotation_is_carried(report, tmp_path):
    name = "<img src=x>"
    objects = three_nodes(
        owner=f"Job/{name}", restartPolicy="Never", metadata={"annotations": {"note": "hunter2"}}
    )
    for pod in objects[1::2]:
        pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    page, figures = report(as_dump(objects))
    assert "hunter2" not in page + json.dumps(figures)
    assert f"shop/{name}" in evaluate(page, MEASURES, tmp_path)["text"]
