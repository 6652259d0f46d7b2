"""The dashboard as one file, in headless Chromium."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.monitoring import AWKWARD, eventually
from tests.support.pages import TAIL, Page
from tests.support.programs import needs
from tests.support.stores import add_run, add_series, result

pytestmark = needs("chromium", "chromedriver")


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


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("nights"))
    for day in range(16):
        for hours, soc in enumerate(("Ascend950", "Ascend910B")):
            add_run(store, night(day, soc), day + hours / 24, labels={"commit": f"c{day}"})
    path = store.root / "dashboard.html"
    assert invoke("report", "--results", store.root, "-o", path).exit_code == 1
    return path.as_uri()


@pytest.fixture
def nights(browser, address):
    """The overview of those nights. Tests that follow each other load the file only once."""
    page = Page(browser)
    page.resize(1280)
    page.allow_charts()
    browser.get(f"{address}#")
    page.texts("#broken")
    yield page
    assert page.errors() == []


def test_what_broke_comes_first_with_its_suspect(nights):
    assert nights.texts("h1") == [
        "2 cases got worse in the latest sweep, 1 earlier regression still open, 1 row not passing"
    ]
    assert nights.texts("h2") == [
        "What broke",
        "Pass rates",
        "Speedups",
        "910B against 950",
        "Trends",
    ]
    tonight, earlier, _ = nights.texts("#broken h3")
    assert tonight.startswith("New in the latest sweep Suspect: commit c14..c15")
    assert earlier.startswith("Open since 2025-01-13 03:00 UTC Suspect: commit c11..c12")
    assert nights.texts("#broken tr") == [
        "status Softmax cases.csv:4 · float16 Softmax Ascend910B passed → failed",
        "precision Norm cases.csv:3 · float16 RmsNorm Ascend910B error ratio 0.1 → 0.6",
        "latency Matmul cases.csv:2 · float16 Linear Ascend910B 100 → 150 µs (+50.0%)",
        "failed Softmax cases.csv:4 · float16 Ascend910B tail the last column is wrong",
    ]
    assert nights.texts("time + .pill")[0].endswith("days ago")


def test_pass_rates_speedups_and_the_two_socs(nights):
    worst = nights.texts(".operator")[0]
    assert worst == "Softmax Ascend910B rules 1/1 · 1/2 50% Ascend950 rules 1/1 · 2/2 100%"
    assert "Linear torch over eager, Ascend950 2.00\u00d7" in nights.texts("#speedups tr")
    pairs, _, one_sided = nights.texts("#cross-soc tr")
    assert pairs == "Linear 1 pair 3.00\u00d7"
    assert one_sided == "Softmax cases.csv:4 · float16 failed passed"


def test_trends_mark_each_change_on_its_own_chart(nights):
    assert nights.chart("Pass rate")["worse"] == [0.75]
    latency = nights.chart("Latency")
    assert (latency["Ascend910B"], latency["worse"]) == ([1] * 12 + [1.5] * 4, [1.5])
    Select(nights.find("#trend-op")).select_by_visible_text("RmsNorm")
    eventually(lambda: nights.chart("Worst error ratio")["worse"] == [0.6], seconds=30)


def test_a_cases_page_has_its_error_map_and_history(nights):
    nights.follow("Softmax")
    assert nights.chart("Error map") == {"heatmap": [[0, 0, 9], [0, 0, 9]]}
    assert "The last column is unwritten." in nights.texts("dd")
    assert "Status passed in 15 of these 16 sweeps" in nights.texts("h3")
    nights.browser.back()
    nights.texts("#broken")
    nights.follow("Matmul")
    assert nights.chart("Latency")["Ascend910B3, event/warm"] == [100] * 12 + [150] * 4
    nights.find("#theme").click()
    assert nights.chart("Latency")["worse"] == [150]


def test_a_group_opens_inside_the_file(nights):
    nights.click("#broken .aside")
    assert nights.texts("#rows .name a") == ["Softmax", "Norm"]
    assert nights.texts("h1") == ["2 regressions in 2 cases"]
    nights.follow("Norm")
    assert nights.chart("Error ratio")["worse"] == pytest.approx([0.6])


def test_the_file_fetches_nothing(nights):
    nights.chart("Pass rate")
    fetched = nights.run("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert [name for name in fetched if not name.startswith("blob:")] == []


def test_the_table_filters_sorts_and_keeps_its_place_in_the_address(nights):
    nights.find(".tile.latency").click()
    assert nights.texts("#rows .name a") == ["Matmul"]
    nights.follow("Cases")
    nights.find("[name=status]").send_keys("Regressed")
    nights.sees("#rows a", ["Softmax", "Matmul", "Norm"])
    nights.find("[name=status]").send_keys(Keys.HOME)
    nights.find("[name=q]").send_keys("NORM")
    for _ in range(2):
        nights.click("[data-sort=error_ratio] button")
    nights.browser.refresh()
    assert nights.texts("#rows td:nth-child(6)") == ["0.6", "0.1"]


def test_latencies_that_cannot_be_compared_are_separate_lines(page, tmp_path):
    store = Store(tmp_path)
    add_series(store, latency_us=[5.0, 5.0, 9.0], timing_method=["warm", "warm", "cold"])
    page.allow_charts()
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
    page.allow_charts()
    page.open(store, track=AWKWARD)
    page.chart("Pass rate")
    legend = page.browser.find_elements("css selector", ".legendtext")
    assert f"{AWKWARD}, {AWKWARD}" in [each.get_property("textContent") for each in legend]
    page.follow(AWKWARD)
    page.chart("Error ratio")
    assert page.texts("#view-result h1") == page.texts("pre") == [AWKWARD]
    page.follow("Cases")
    assert page.texts("#rows a") == [AWKWARD, "Add"]
    assert page.browser.execute_script("return document.images.length") == 0


def test_of_30000_cases_it_lays_out_one_page_and_finds_the_last(page, tmp_path):
    store = Store(tmp_path)
    row = result(error_ratio=0.1)
    names = [f"Case{n:05}" for n in range(30_000)]
    add_run(store, [row | {"case_name": name, "case_id": name, "params": name} for name in names])
    page.open(store, "cases")
    assert page.texts("#range") == ["1 to 100 of 30,000 rows in 30,000 cases"]
    assert page.browser.execute_script("return document.querySelectorAll('*').length") < 3000
    page.find("#next").click()
    page.sees("#rows tr:first-child a", ["Case00100"])
    page.find("[name=q]").send_keys("e29999")
    page.sees("#rows a", ["Case29999"])
    page.follow("Case29999")
    assert "Case29999" in page.texts("dd")
    assert (tmp_path / "dashboard.html").stat().st_size < 6 << 20
