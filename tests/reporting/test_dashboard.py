"""The dashboard in headless Chromium."""

import json
from urllib.parse import quote

import pytest
from selenium.webdriver.support.select import Select

from farm.store.layout import Store
from tests.support.browser import chromium
from tests.support.command import invoke
from tests.support.monitoring import AWKWARD, eventually, serving
from tests.support.programs import needs
from tests.support.stores import add_run, add_series, result

pytestmark = needs("chromium", "chromedriver")

TAIL = {
    "status": "failed",
    "error_ratio": 40.0,
    "diagnosis": "tail",
    "reason": "the last column is wrong",
    "details": json.dumps(
        {
            "evidence": "The last column is unwritten.",
            "error_map": {
                "shape": [2, 3],
                "rows": 2,
                "columns": 3,
                "wrong": 2,
                "cells": ["009"] * 2,
            },
        }
    ),
}


def night(day, soc):
    """On the 910B, Matmul slows down on day 12; on day 15 Norm slips and Softmax fails."""
    broken = soc == "Ascend910B" and day == 15
    latency = 50.0 if soc == "Ascend950" else 150.0 if day >= 12 else 100.0
    return [
        result("Matmul", soc=soc, op="Linear", latency_us=latency, speedup=2.0, baseline="eager"),
        result("Norm", soc=soc, op="RmsNorm", error_ratio=0.6 if broken else 0.1),
        result("Softmax", soc=soc, op="Softmax", **TAIL if broken else {}),
        result("Wide", soc=soc, op="Softmax"),
        result("Refused", soc=soc, op="Softmax", judged_by="rules"),
    ]


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, store, view="", track="default"):
        path = store.root / "dashboard.html"
        invoke("report", "--results", store.root, "--track", track, "-o", path)
        self.browser.get(f"{path.as_uri()}#{view}")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def follow(self, text):
        self.browser.find_element("link text", text).click()

    def texts(self, selector):
        """Of the elements that can be seen, once there is one."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText)"""
        found = eventually(lambda: self.browser.execute_script(script, selector), seconds=30)
        return [" ".join(text.split()) for text in found]

    def chart(self, title):
        """What Plotly has drawn under a title: each trace's values, by its name."""
        script = """return [...document.querySelectorAll(".card:has(> .chart .main-svg)")]
            .filter((card) => card.checkVisibility())
            .find((card) => card.firstChild.firstChild.data === arguments[0])
            ?.lastChild.data?.map((trace) => [trace.name ?? trace.type, trace.z ?? trace.y])"""
        return dict(eventually(lambda: self.browser.execute_script(script, title), seconds=30))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Afterwards, nothing may have been fetched, refused or thrown."""
    yield Page(browser)
    fetched = "return performance.getEntriesByType('resource').map((entry) => entry.name)"
    assert [name for name in browser.execute_script(fetched) if not name.startswith("blob:")] == []
    assert browser.get_log("browser") == []
    browser.get("about:blank")


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("nights"))
    for day in range(16):
        for hours, soc in enumerate(("Ascend950", "Ascend910B")):
            add_run(store, night(day, soc), day + hours / 24, labels={"commit": f"c{day}"})
    return store


def test_what_broke_comes_first_with_its_suspect(page, nights):
    page.open(nights)
    assert page.texts("h1") == [
        "2 cases got worse in the latest sweep, 1 earlier regression still open, 1 row not passing"
    ]
    assert page.texts("h2") == [
        "What broke",
        "Pass rates",
        "Speedups",
        "910B against 950",
        "Trends",
    ]
    tonight, earlier, _ = page.texts("#broken h3")
    assert tonight.startswith("New in the latest sweep Suspect: commit c14..c15")
    assert earlier.startswith("Open since 2025-01-13 03:00 UTC Suspect: commit c11..c12")
    assert page.texts("#broken tr") == [
        "status Softmax Softmax Ascend910B passed → failed",
        "precision Norm RmsNorm Ascend910B error ratio 0.1 → 0.6",
        "latency Matmul Linear Ascend910B 100 → 150 µs (+50.0%)",
        "failed Softmax Ascend910B tail the last column is wrong",
    ]
    assert page.texts("time + .pill")[0].endswith("days ago")


def test_pass_rates_speedups_and_the_two_socs(page, nights):
    page.open(nights)
    worst = page.texts(".operator")[0]
    assert worst == "Softmax Ascend910B rules 1/1 · 1/2 50% Ascend950 rules 1/1 · 2/2 100%"
    assert "Linear torch over eager, Ascend950 2.00\u00d7" in page.texts("#speedups tr")
    pairs, _, one_sided = page.texts("#cross-soc tr")
    assert (pairs, one_sided) == ("Linear 1 pair 3.00\u00d7", "Softmax failed passed")


def test_trends_mark_each_change_on_its_own_chart(page, nights):
    page.open(nights)
    assert page.chart("Pass rate")["worse"] == [0.75]
    latency = page.chart("Latency")
    assert (latency["Ascend910B"], latency["worse"]) == ([1] * 12 + [1.5] * 4, [1.5])
    Select(page.find("#trend-op")).select_by_visible_text("RmsNorm")
    eventually(lambda: page.chart("Worst error ratio")["worse"] == [0.6], seconds=30)


def test_a_cases_page_has_its_error_map_and_history(page, nights):
    page.open(nights)
    page.follow("Softmax")
    assert page.chart("Error map") == {"heatmap": [[0, 0, 9], [0, 0, 9]]}
    assert "The last column is unwritten." in page.texts("dd")
    assert "Status passed in 15 of its last 16 sweeps" in page.texts("h3")
    page.browser.back()
    page.texts("#broken")
    page.follow("Matmul")
    assert page.chart("Latency")["Ascend910B3, event/warm"] == [100] * 12 + [150] * 4
    page.find("#theme").click()
    assert page.chart("Latency")["worse"] == [150]


def test_the_table_filters_sorts_and_keeps_its_place_in_the_address(page, nights):
    page.open(nights)
    page.find(".tile.latency").click()
    assert page.texts("#rows a") == ["Matmul"]
    page.find("[name=status]").send_keys("Any")
    page.find("[name=q]").send_keys("NORM")
    for _ in range(2):
        page.find("[data-sort=error_ratio] button").click()
    page.browser.refresh()
    assert page.texts("#rows td:nth-child(7)") == ["0.6", "0.1"]


def test_latencies_that_cannot_be_compared_are_separate_lines(page, tmp_path):
    store = Store(tmp_path)
    add_series(store, latency_us=[5.0, 5.0, 9.0], timing_method=["warm", "warm", "cold"])
    page.open(store, "cases")
    page.follow("Add")
    lines = page.chart("Latency")
    assert (lines["Ascend910B3, warm"], lines["Ascend910B3, cold"]) == ([5, 5], [9])


def test_cpu_results_say_so_and_stand_in_for_no_soc(page, tmp_path):
    store = Store(tmp_path)
    for target in ("Ascend910B", "Ascend950"):
        add_run(store, [result(soc="cpu", target_soc=target, latency_us=5.0)])
    page.open(store)
    rates = "cpu for Ascend910B 1/1 100% cpu for Ascend950 1/1 100%"
    assert page.texts(".operator") == [f"ElewiseOperation {rates}"]
    assert "needs results from both SoCs" in page.texts("#cross-soc")[0]


def test_users_text_stays_text_everywhere(page, tmp_path):
    store = Store(tmp_path)
    names = ("op", "dtype", "soc", "provider", "reason", "log", "params", "baseline", "chip")
    columns = dict.fromkeys(names, AWKWARD) | {"latency_us": 5.0, "speedup": float("inf")}
    for commit, ratio in (("a", 0.1), (AWKWARD, 0.6)):
        rows = [result(AWKWARD, error_ratio=ratio, **columns), result(error_ratio=0.1)]
        add_run(store, rows, track=AWKWARD, labels={"commit": commit})
    page.open(store, track=AWKWARD)
    page.chart("Pass rate")
    legend = page.browser.find_elements("css selector", ".legendtext")
    assert f"{AWKWARD}, {AWKWARD}" in [each.get_property("textContent") for each in legend]
    page.follow(AWKWARD)
    page.chart("Error ratio")
    assert page.texts("#view-case h1") == page.texts("pre") == [AWKWARD]
    page.follow("Cases")
    assert page.texts("#rows a") == [AWKWARD, "Add"]
    assert page.browser.execute_script("return document.images.length") == 0


def test_of_30000_cases_it_lays_out_one_page_and_finds_the_last(page, tmp_path):
    store = Store(tmp_path)
    row = result(error_ratio=0.1)
    names = [f"Case{n:05}" for n in range(30_000)]
    add_run(store, [row | {"case_name": name, "case_id": name, "params": name} for name in names])
    page.open(store, "cases")
    assert page.texts("#range") == ["1 to 50 of 30,000"]
    assert page.browser.execute_script("return document.querySelectorAll('*').length") < 2000
    page.find("#next").click()
    assert page.texts("#rows a")[0] == "Case00050"
    page.find("[name=q]").send_keys("29999")
    page.follow("Case29999")
    assert "Case29999" in page.texts("dd")
    assert (tmp_path / "dashboard.html").stat().st_size < 6 << 20


def test_the_served_page_switches_tracks(page, tmp_path):
    store = Store(tmp_path)
    add_run(store, [result()])
    add_run(store, [result(status="oom")], track="fix & more")
    with serving(store) as url:
        page.browser.get(url)
        assert page.texts("h1") == ["Nothing broke: 1 row passed"]
        Select(page.find("#track")).select_by_visible_text("fix & more")
        eventually(lambda: page.browser.current_url.endswith(quote("fix & more")), seconds=30)
        assert page.texts("h1") == ["1 row not passing"]
