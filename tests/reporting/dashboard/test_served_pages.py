"""The pages of `farm serve` in headless Chromium, on stores that are written without a sweep."""

import threading
from urllib.error import HTTPError

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from farm.analysis.history import Series
from farm.analysis.regressions import opened_by, read_changes
from farm.cases.model import InvalidCase
from farm.monitoring import watch
from farm.reporting.records import to_json
from tests.support.monitoring import AWKWARD, eventually, get, serving, values
from tests.support.pages import TAIL
from tests.support.programs import needs
from tests.support.stores import add_run, add_series, damage, live_run, records, result

pytestmark = needs("chromium", "chromedriver")

SOCS = "Ascend910B", "Ascend950"


def series(row):
    return Series(*(row[name] for name in Series._fields))


def slow_down_on_both_socs(store):
    """27 cases get slower by 30% to 56% on each SoC. On one, the last also gets less precise."""
    for day in range(16):
        rows = [
            result(
                f"Matmul{n}",
                soc=soc,
                shapes=f"{n + 1},64",
                latency_us=130.0 + n if day >= 12 else 100.0,
                error_ratio=0.6 if day >= 12 and (n, soc) == (26, SOCS[0]) else 0.1,
            )
            for n in range(27)
            for soc in SOCS
        ]
        add_run(store, rows, labels={"commit": f"c{day}"})


def test_a_group_has_each_change_with_its_size_and_its_counts_agree(page, store, at):
    slow_down_on_both_socs(store)
    listed = records(store, "regressions")
    assert len(listed) == 55
    page.browser.get(at.track("default"))
    assert page.texts("h1") == ["55 earlier regressions still open"]
    assert page.texts(".tile.latency") == ["Latency regressions 54 in 27 cases"]
    page.follow("All 55 regressions in 27 cases")
    assert page.browser.current_url == at.group("default", listed[0]["group"])
    assert page.texts("h1") == ["55 regressions in 27 cases"]
    assert page.texts("#range") == ["1 to 55 of 55 regressions in 27 cases"]
    figures = page.texts("#rows .number")
    assert figures[:6] == ["0.1", "0.6", "6\u00d7", "100 µs", "156 µs", "+56.0%"]
    assert figures[5::3] == [f"+{share}.0%" for share in range(56, 29, -1) for _ in SOCS]
    page.browser.back()
    page.click(".tile.latency")
    assert page.texts("#range") == ["1 to 54 of 54 regressions in 27 cases"]
    assert sum(values(get(f"{at.base}/metrics"), "farm_latency_regressions")) == 54


def test_a_case_that_breaks_on_both_socs_is_one_case(page, store, at):
    for status in ("passed", "failed"):
        add_run(store, [result(soc=soc, status=status) for soc in SOCS])
    page.browser.get(at.track("default"))
    assert page.texts("h1") == ["1 case got worse in the latest sweep, 2 rows not passing"]


def test_a_groups_page_outlasts_its_recovery(page, store, at):
    add_series(store, status=["passed", "failed"])
    [change] = records(store, "regressions")
    add_run(store, [result()])
    page.browser.get(at.group("default", change["group"]))
    assert page.texts("h1") == ["1 regression in 1 case: 1 recovered"]
    page.follow("Add")
    assert page.texts(".facts-line .pill") == ["failed"]


def test_a_groups_address_follows_regressions_whose_start_has_moved(page, store, at):
    *_, run = add_series(store, status=["passed", "passed", "failed"])
    [change], _ = opened_by(store, run)
    run.opened_regressions = 1
    store.folder(run.run_id).record.write_text(run.model_dump_json())
    store.folder(run.run_id).regressions.write_text(to_json([vars(change)]))
    add_run(store, [result(status="failed")], day=1.5, imported=True)
    [moved] = records(store, "regressions")
    assert moved["group"] != change.group
    page.browser.get(at.group("default", change.group))
    assert "have moved the start" in page.texts(".notice")[0]
    assert page.texts("#rows a") == ["Add", moved["group"]]


@pytest.mark.parametrize("one_sided", [14, 30])
def test_every_case_that_passes_on_one_soc_only_is_listed(page, store, at, one_sided):
    for soc, status in zip(SOCS, ("failed", "passed"), strict=True):
        add_run(store, [result(f"Odd{n}", soc=soc, status=status) for n in range(one_sided)])
    page.browser.get(at.track("default"))
    assert page.texts("#cross-soc th")[0] == f"Passing on one SoC only: {one_sided} cases"
    if one_sided == 30:
        page.follow("All 30 cases")
    assert sorted(page.texts(":is(#cross-soc, #rows) .name a")) == sorted(
        f"Odd{n}" for n in range(one_sided)
    )


def test_an_operators_ratio_opens_to_its_cases(page, store, at):
    for soc, latencies in zip(SOCS, ([40.0, 10.0, 5.0], [10.0, 10.0, 5.0]), strict=True):
        timed = zip(
            ("Wide", "Narrow", "Other"), ("Linear", "Linear", "Add"), latencies, strict=True
        )
        add_run(store, [result(name, op=op, soc=soc, latency_us=us) for name, op, us in timed])
    page.browser.get(at.track("default"))
    assert "Linear 2 pairs 2.00\u00d7" in page.texts("#cross-soc tr")
    page.click("#cross-soc a[href$=Linear]")
    assert page.texts("#rows tr") == [
        "Narrow cases.csv:3 · float16 Linear passed passed 10 µs 10 µs 1.00\u00d7",
        "Wide cases.csv:2 · float16 Linear passed passed 40 µs 10 µs 4.00\u00d7",
    ]
    page.click("#rows tr:last-child td:nth-child(4) a")
    assert page.fact("Latency") == "10 µs (event/warm)"


def test_the_flaky_filter_has_the_cases_that_regressions_calls_flaky(page, store, at):
    for day in range(12):
        flapping = result("Flapping", status="failed" if day in (2, 5, 8) else "passed")
        add_run(store, [flapping, result("Steady"), result("Retried", flaky=day == 11)])
    flaky = [
        c["case_name"] for c in records(store, "regressions", "--all") if c["state"] == "flaky"
    ]
    page.browser.get(at.cases("default"))
    page.texts("#rows a")
    Select(page.find("[name=status]")).select_by_visible_text("Flaky")
    assert flaky == ["Flapping"]
    page.sees("#rows a", flaky)
    Select(page.find("[name=status]")).select_by_visible_text("Passed on a retry")
    page.sees("#rows a", ["Retried"])


def test_a_soc_that_was_not_swept_for_20_days_has_its_date_and_is_stale(page, store, at):
    for day, soc in ((0, SOCS[1]), (20, SOCS[0])):
        add_run(store, [result(soc=soc, latency_us=5.0)], day)
    page.browser.get(at.track("default"))
    assert page.texts("h1") == ["Nothing broke: 2 rows passed, 1 row stale"]
    assert page.texts(".notice") == [
        "Stale: 1 row of Ascend950 last ran on 2025-01-01, 20 days before the last run."
    ]
    assert page.texts(".rate") == ["Ascend910B 1/1 100%", "Ascend950 stale, 2025-01-01 1/1 100%"]
    assert page.texts("#cross-soc h3")[0].endswith("Ascend950 stale, 2025-01-01")
    page.follow("Cases")
    assert page.texts("#rows td:nth-child(4)") == ["Ascend910B", "Ascend950 stale, 2025-01-01"]


def test_back_after_switching_tracks_names_the_track_that_it_shows(page, store, at):
    add_run(store, [result()])
    add_run(store, [result(status="oom")], track="fix & more")
    page.browser.get(at.base)
    Select(page.find("#track")).select_by_visible_text("fix & more")
    page.sees("h1", ["1 row not passing"])
    assert page.browser.current_url == at.track("fix & more")
    page.browser.back()
    page.sees("h1", ["Nothing broke: 1 row passed"])
    assert Select(page.find("#track")).first_selected_option.text == "default"
    assert page.browser.current_url == at.track("default")


def test_a_trend_keeps_its_operator_zoom_and_hidden_lines_through_a_reload(page, store, at):
    for _ in range(8):
        add_run(store, [result(op, op=op, soc=soc) for op in ("Add", "Mul") for soc in SOCS])
    page.allow_charts()
    page.browser.get(at.track("default"))
    page.chart("Pass rate")
    Select(page.find("#trend-op")).select_by_visible_text("Mul")
    state = "const it = document.querySelector('.chart'); return it?.data && "
    state += "[it.layout.xaxis.range, it.data.map((trace) => trace.visible)]"
    whole, _ = eventually(lambda: page.run(state))
    mouse = ActionChains(page.browser)
    mouse.drag_and_drop_by_offset(page.find(".nsewdrag"), 200, 0).perform()
    eventually(lambda: "from=" in page.browser.current_url, seconds=30)
    mouse.click(page.find(".legendtoggle")).perform()
    eventually(lambda: "hide=" in page.browser.current_url, seconds=30)
    zoomed, visible = eventually(lambda: page.run(state))
    assert (zoomed != whole, visible[:2]) == (True, ["legendonly", True])
    page.browser.refresh()
    assert eventually(lambda: page.run(state)) == [zoomed, visible]
    assert Select(page.find("#trend-op")).first_selected_option.text == "Mul"


def test_on_a_phone_what_broke_has_the_soc_and_the_change(page, store, at):
    add_series(
        store, "A" * 70, soc="cpu", target_soc=SOCS[1], latency_us=[100.0] * 12 + [150.0] * 4
    )
    page.resize(375)
    page.browser.get(at.track("default"))
    assert page.texts("#broken td")[-2:] == ["cpu for Ascend950", "100 → 150 µs (+50.0%)"]
    assert page.is_whole("#broken td, .operator b, .card, html")
    for link, drawn in (("Regressions", "#rows td"), ("Cases", "#rows td"), ("Runs", "#runs td")):
        page.follow(link)
        assert page.is_whole(drawn)
        assert page.is_whole(".card, html")


def test_runs_are_listed_and_each_keeps_its_own_results(page, store, at):
    runs = add_series(store, status=["passed"] * 25 + ["failed", "passed"])
    add_run(store, [result(status="oom")], experiment=True)
    page.browser.get(at.runs("default"))
    assert page.texts("#runs .verdict")[:4] == ["failed", "passed", "failed", "passed"]
    assert page.texts("#runs small")[0].endswith("experiment")
    page.follow("3 older runs")
    page.sees("#runs small", [run.run_id for run in runs[2::-1]])
    page.browser.back()
    page.follow("2025-01-26 02:00 UTC")
    assert page.browser.current_url == at.run("default", runs[25].run_id)
    assert page.texts("h1") == ["1 row did not pass"]
    assert page.texts("#broken tr")[0].startswith("recovered Add")
    page.click(".tile.bad")
    assert page.texts("#rows td:first-child") == ["failed"]


def test_charts_and_history_squares_lead_to_runs_and_results(page, store, at):
    runs = add_series(store, status=["passed", "failed", "passed"])
    page.allow_charts()
    page.browser.get(at.track("default"))
    page.chart("Pass rate")
    point = page.browser.find_elements("css selector", ".scatterlayer .point")[1]
    ActionChains(page.browser).move_to_element(point).pause(0.2).click().perform()
    page.sees("h1", ["1 row did not pass"])
    assert page.browser.current_url == at.run("default", runs[1].run_id)
    page.follow("Add")
    page.click(".strip a")
    page.sees(".facts-line .pill", ["passed"])
    assert page.browser.current_url == at.result(
        "default", runs[0].run_id, series(result()), "cases.csv:2"
    )


def test_an_old_result_shows_the_history_around_it(page, store, at):
    first, *_ = add_series(store, error_ratio=[0.2] + [0.1] * 64)
    page.allow_charts()
    page.browser.get(at.result("default", first.run_id, series(result())))
    assert page.chart("Error ratio")["seed 0"] == pytest.approx([0.2] + [0.1] * 30)
    assert page.texts("#newest a") == ["passed, 2025-03-06 02:00 UTC"]


def test_an_imported_result_can_be_explained_and_not_replayed(page, store, at):
    run = add_run(store, [result(**TAIL)], imported=True)
    page.browser.get(at.result("default", run.run_id, series(result())))
    assert page.fact("Explain").startswith(f"farm explain cases.csv:2 --run {run.run_id} --soc ")
    assert page.fact("Replay") is None


def test_a_row_that_became_unreadable_opens_from_its_regression(page, store, at):
    add_run(store, [result()])
    unreadable = {"status": "invalid", "case_format": InvalidCase.format, "reason": "no shape"}
    add_run(store, [result(case_id="f" * 16, **unreadable)])
    page.browser.get(at.track("default"))
    page.follow("Add")
    assert page.texts(".notice") == ["no shape"]
    assert "Status passed in 1 of these 2 sweeps" in page.texts("h3")


def test_an_address_of_the_first_release_leads_to_the_latest_result(page, store, at):
    run, row = add_run(store, [result()]), result()
    names = f"id={row['case_id']}&soc={SOCS[0]}&target={SOCS[0]}&provider=torch&row="
    page.browser.get(f"{at.base}/#case?{names}")
    assert page.fact("Run") == run.run_id
    assert page.browser.current_url == at.result("default", run.run_id, series(row), "cases.csv:2")


def test_a_running_sweep_updates_by_itself_and_leaves_the_view_alone(page, store, at):
    writer = live_run(store, [result()], planned=3)
    page.browser.get(at.cases("default"))
    page.find("[name=q]").send_keys("ad")
    for name in ("Adder", "Mul"):
        writer.add(result(name, row_id=name, run_id=writer.run.run_id, status="failed"))
    writer.finish()
    page.sees("#rows a", ["Adder", "Add"])
    assert page.run("return document.activeElement.value") == "ad"
    page.follow("Overview")
    page.sees("h1", ["2 rows not passing"])


def test_a_page_whose_server_has_stopped_says_so(page, store):
    add_run(store, [result()])
    with serving(store) as url:
        page.browser.get(url)
    assert "may be out of date" in page.texts(".notice")[0]


def test_no_page_waits_for_the_search_of_a_large_track_or_says_that_nothing_broke(
    page, store, at, monkeypatch
):
    def held(store, runs):
        assert not runs or allowed.wait(60)
        return read_past(store, runs)

    allowed, read_past = threading.Event(), watch.read_past
    monkeypatch.setattr(watch, "LARGE_HISTORY", 0)
    monkeypatch.setattr(watch, "read_past", held)
    *_, run = add_series(store, error_ratio=[0.1, 0.6])
    assert "being searched" in get(at.result("default", run.run_id, series(result())))
    page.allow_charts()
    page.browser.get(at.track("default"))
    assert page.texts("h1") == ["The search for regressions is not finished"]
    allowed.set()
    page.sees("h1", ["1 case got worse in the latest sweep"])
    assert page.chart("Worst error ratio")["worse"] == [0.6]


def test_users_text_stays_text_on_every_page(page, store, at):
    columns = dict.fromkeys(("op", "dtype", "soc", "provider", "row_id", "shapes"), AWKWARD)
    for status in ("passed", "failed"):
        row = result(AWKWARD, status=status, **columns)
        run = add_run(store, [row], track=AWKWARD, labels={AWKWARD: AWKWARD, "commit": status})
    [change] = read_changes(store, store.runs(AWKWARD)).changes
    for address in (at.runs(AWKWARD), at.run(AWKWARD, run.run_id), at.group(AWKWARD, change.group)):
        page.browser.get(address)
        assert AWKWARD in " ".join(page.texts("td"))
        assert page.run("return document.images.length") == 0
    page.follow(AWKWARD)
    assert page.fact("Run") == run.run_id


def test_what_the_store_lacks_is_not_found_and_a_damaged_run_is_named(store, at):
    run, damaged = add_series(store, status=["passed"] * 2)
    damage(store, damaged)
    for address, status, text in (
        (at.run("default", "gone"), 404, "may have been pruned"),
        (at.result("default", run.run_id, series(result("Mul"))), 404, "has no result"),
        (at.group("default", "0123abcd"), 404, "no regression in the group"),
        (at.run("default", damaged.run_id), 500, "attempts.parquet is damaged"),
    ):
        with pytest.raises(HTTPError) as refusal:
            get(address)
        assert (refusal.value.code, text in refusal.value.read().decode()) == (status, True)
    assert ">damaged<" in get(at.runs("default"))


def test_the_roofline_plots_and_ranks_as_the_command_does(page, store, at):
    timed = [("Near", 100.0, 0.9, "memory"), ("Far", 50.0, 0.1, "compute")]
    rows = [result(n, latency_us=us, roofline_share=s, bound=b) for n, us, s, b in timed]
    wrong = rows[1] | {"case_name": "Wrong", "case_id": "f" * 16, "status": "failed"}
    add_run(store, [*rows, wrong, result("Untimed")])
    page.allow_charts()
    page.browser.get(at.track("default"))
    plotted = page.chart("Latency against limit")
    assert (plotted["memory bound"], plotted["compute bound"]) == ([100], [50])
    ranked = [each["case_name"] for each in records(store, "roofline")]
    assert page.texts("#roofline .name a") == ranked == ["Far", "Near"]
    page.follow("All 2 timings")
    assert page.texts("#rows .number")[:4] == ["50 µs", "5 µs", "45 µs", "10.0%"]
    page.browser.back()
    point = page.find("#roofline .point")
    page.run("arguments[0].scrollIntoView({block: 'center'})", point)
    ActionChains(page.browser).move_to_element(point).pause(0.2).click().perform()
    assert page.fact("Roofline") == "90.0% of the limit (memory bound)"
