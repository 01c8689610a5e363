import re

import pytest

from stepwell.simulator.report.page import render
from stepwell.simulator.summary import Comparison
from stepwell.simulator.values import Conditions
from tests.simulator.browser import evaluate
from tests.simulator.inputs import outcome, ran

MARKUP = '"></title></svg><img src=x><script>document.title=1</script>&amp;'
LOOK = """{
  text: view.document.body.innerText,
  headings: all("h2").map(each => each.textContent),
  foreign: all("script, img, link, iframe, [src], [href]").length,
  spill: all("html").map(page => page.scrollWidth - page.clientWidth)[0],
  smallest: Math.min(...all("body *").map(e => parseFloat(view.getComputedStyle(e).fontSize))),
  paper: view.getComputedStyle(view.document.body).backgroundColor,
  ink: view.getComputedStyle(view.document.body).color,
  boxes: Object.fromEntries(["nodes", "shortages", "cost"].map(id => [id,
    all(`#${id} path`).map(path => path.getBBox()).map(box => [box.width, box.height])])),
  mark: [89, 91, 179, 181].map(x => all("#shortages path")[0].isPointInFill({x, y: 500})),
  evicted: [80, 100, 280].map(x => [0, 1, 2, 3].find(n =>
    all("#evictions path").at(-1).isPointInStroke({x, y: 1000 - 200 * n}))),
  bars: all("#waits b").map(bar => bar.offsetWidth > 0),
}"""


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour))) / 3


@pytest.mark.parametrize(("width", "dark"), [(1000, False), (340, True)], ids=["desk", "phone"])
def test_a_browser_draws_the_figures_and_keeps_names_as_text(tmp_path, width, dark):
    ladder = outcome(
        ran(MARKUP, 1, [(0, 4), (7200, 0)], spot=True, shortages=[(1800, 3600, "a")], on_demand=4),
        ran("on-demand", 4, [(1800, 1), (3600, 0)]),
        unfit=[MARKUP],
        evicted=[1800, 1800, 5400],
    )
    baseline = outcome(ran("on-demand", 4, [(0, 5), (7200, 0)]), waits=[30], unfit=[MARKUP])
    page = render(Comparison(Conditions(), ladder, baseline), {"Trace": MARKUP})

    seen = evaluate(page, LOOK, tmp_path, width=width, dark=dark)

    sections = ["Shortages", "Cost", "Evictions", "Waits", "Figures", "Groups"]
    assert seen["headings"] == ["Nodes by group", *sections]
    text = " ".join(seen["text"].split())
    assert "Cost, USD 10.00 Less than on-demand 75.0%" in text
    assert "Saved by spot prices 60.0% Saved by packing 15.0%" in text
    assert [height for _, height in seen["boxes"]["nodes"]] == [1000, 800]  # 5 nodes and 4
    assert [height for _, height in seen["boxes"]["cost"]] == [1000, 250]  # 40 USD and 10
    assert seen["evicted"] == [0, 2, 3]
    assert seen["mark"] == [False, True, True, False]  # the second quarter of the time
    assert seen["bars"] == [True, False, False, True]
    # The file, the pod, and the group in the legend, the shortages and the table.
    assert (seen["text"].count(MARKUP), seen["foreign"]) == (5, 0)
    assert seen["spill"] == 0
    assert seen["smallest"] >= 10
    paper, ink = brightness(seen["paper"]), brightness(seen["ink"])
    assert (ink - paper if dark else paper - ink) > 180


def test_half_a_year_of_churn_makes_a_small_page_that_fetches_nothing():
    seconds = 180 * 86400
    changes = [(time, time * 7919 % 53) for time in range(0, seconds, 3601)]
    shortages = [(time, time + 7200, "a") for time in range(0, seconds, 86400)]
    groups = [ran(f"g{n}", 1, changes, spot=n < 8, shortages=shortages) for n in range(16)]
    run = outcome(*groups, waits=range(10_000), duration=seconds)

    page = render(Comparison(Conditions(), run, run), {})

    assert len(page) < 150_000
    assert not re.search(r"https?:|url\(|@import", page)


def test_shortages_of_one_zone_are_told_from_those_of_a_whole_group():
    shortages = [(0, 3600, "a"), (1800, 3600, "b")]
    run = outcome(ran("spot", 1, [], spot=True, shortages=shortages, zones="ab"))
    page = render(Comparison(Conditions(), run, run), {})
    assert "2 in all, 37.5% of the time in each zone and 25.0% in all 2 at once" in page


def test_a_replay_in_which_nothing_ran_still_has_a_page():
    nothing = outcome(ran("spot", 1, []), waits=[], unfit=["huge"], duration=0)
    page = render(Comparison(Conditions(), nothing, nothing, nothing), {})
    assert "No pod ran." in page
    assert "No pod was evicted." in page
