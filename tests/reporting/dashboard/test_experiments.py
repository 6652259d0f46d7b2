"""The pages of A/B comparisons and bisections, and the first bad commit on the others."""

from urllib.error import HTTPError

import pytest

from farm.monitoring import watch
from farm.store import experiments
from farm.store.experiments import AbRecord, CaseComparison
from tests.support.experiments import BAD, GOOD, GUILTY, add_bisection, culprit, named
from tests.support.monitoring import AWKWARD, get
from tests.support.programs import needs
from tests.support.stores import FIRST_DAY, add_run, live_run, records, result

pytestmark = needs("chromium", "chromedriver")

FOUND = f"First bad commit {GUILTY[:10]} by Test Author: Tile the loop"


def add_ab(store, cases, verdict="same", **fields):
    usual = {"id": "ab-1", "track": "default", "a": GOOD, "b": BAD, "started_at": FIRST_DAY}
    experiments.save(store, AbRecord(cases=cases, verdict=verdict, **usual | fields))


def rounds(name):
    return {"experiment": True, "labels": {"experiment": name}}


def break_between_two_commits(store):
    for commit, status in ((GOOD, "passed"), (BAD, "failed")):
        add_run(store, [result(status=status, owners=["@add"])], labels={"commit": commit})
    return records(store, "regressions")[0]["group"]


def test_an_ab_is_one_entry_of_the_runs_and_leads_to_its_results(page, store, at):
    runs = {
        side: add_run(store, [result(status=status), result("Mul")], **rounds("ab-1")).run_id
        for side, status in (("A", "passed"), ("B", "failed"))
    }
    worse = {"verdict": "worse", "row_id": "cases.csv:2", "change": "passed -> failed"}
    same = {"verdict": "same", "row_id": "cases.csv:3", "note": AWKWARD}
    cases = [
        CaseComparison(**named(result()), **worse),
        CaseComparison(**named(result("Mul")), **same),
    ]
    add_ab(store, cases, "worse", runs=runs, notes=[AWKWARD])
    page.resize(375)
    page.browser.get(at.runs("default"))
    builds = f"{BAD[:10]} against {GOOD[:10]}"
    assert page.texts("#runs tbody tr") == [
        f"worse A/B, 2025-01-01 02:00 UTC ab-1 for Ascend910B {builds} 2 rows: 1 worse, 1 same."
    ]
    page.click("#runs a")
    assert page.texts("#rows tr") == [
        "worse Add cases.csv:2 · float16 ElewiseOperation Ascend910B status passed → failed",
        f"same Mul cases.csv:3 · float16 ElewiseOperation Ascend910B status {AWKWARD}",
    ]
    assert page.browser.current_url == at.experiment("default", "ab-1")
    assert (page.texts("h1"), page.texts(".notice")) == ([f"A/B: {builds}"], [AWKWARD])
    assert page.texts("#builds tr")[0] == f"A: {GOOD[:10]} run {runs['A']}"
    assert page.is_whole("td, .card, html")
    page.follow("Add")
    assert (page.fact("Run"), page.texts(".facts-line .pill")) == (runs["B"], ["failed"])
    page.browser.get(at.run("default", runs["A"]))
    page.follow("ab-1")
    page.sees("h1", [f"A/B: {builds}"])


def test_an_ab_outlasts_its_runs_on_a_track_of_its_own(page, store, at):
    add_run(store, [result()])
    add_ab(store, [CaseComparison(**named(result()), verdict="same")], track="pr", runs={"B": "x"})
    page.browser.get(at.runs("pr"))
    page.click("#runs a")
    assert page.texts("#rows .name") == ["Add"]
    assert "ab-1" not in get(at.runs("default"))


def test_a_regression_names_its_first_bad_commit_and_leads_to_the_bisection(page, store, at):
    group = break_between_two_commits(store)
    assert "First bad commit <code" not in get(at.track("default"))
    add_bisection(store, [culprit(result())], group=group, builds=4, unbuildable=["d4" * 20])
    page.browser.get(at.track("default"))
    assert page.texts(".first-bad") == [f"{FOUND} bisection"]
    page.follow(f"group {group}")
    assert page.texts("#rows td:last-child") == [f"{group} commit {GUILTY[:10]}"]
    assert page.texts(".first-bad") == [f"{FOUND} bisection"]
    assert "owner @add" in page.texts(".facts-line span")
    page.follow("Add")
    page.texts("#view-result")
    page.follow("bisection")
    assert page.texts("#rows td")[0] == GUILTY[:10]
    assert page.browser.current_url == at.experiment("default", "bisect-5")
    assert page.texts(".notice") == [
        FOUND.replace(GUILTY[:10], GUILTY),
        f"{GOOD[:10]}..{BAD[:10]} took 4 builds, of which 1 failed.",
    ]
    page.follow("Runs")
    assert page.texts("#runs .change") == [f"First bad commit {GUILTY[:10]}"]
    page.open(store)
    assert page.texts(".first-bad") == [FOUND]


def test_a_bisection_that_names_no_commit_is_linked_and_blames_none(page, store, at):
    group = break_between_two_commits(store)
    unknown = culprit(result(), commit=None, candidates=[GUILTY, BAD], note="one does not build")
    add_bisection(store, [unknown], stopped_by="the deadline has come")
    page.browser.get(at.group("default", group))
    assert f"Suspect: commit {GOOD[:10]}..{BAD[:10]}" in page.texts(".facts-line span")
    page.follow("bisected 2025-01-06 02:00 UTC")
    page.sees(".verdict", ["inconclusive"])
    first, _, last = page.texts(".notice")
    assert first.endswith(f"one does not build. It is among {GUILTY[:10]}, {BAD[:10]}.")
    assert last.startswith("It is not finished, because the deadline has come.")


def test_an_experiment_without_an_answer_is_never_the_same(store, at):
    writer = live_run(store, [result()], **rounds("ab-1"))
    address = at.experiment("default", "ab-1")
    assert ">running<" in get(address)
    writer.finish()
    assert all(">incomplete<" in get(each) for each in (address, at.runs("default")))
    (store.experiments).mkdir()
    (store.experiments / "ab-1.json").write_text("{")
    assert ">damaged<" in get(at.runs("default"))
    for name, status in (("ab-1", 500), ("ab-2", 404), ("../runs", 404)):
        with pytest.raises(HTTPError, match=str(status)):
            get(at.experiment("default", name))


def test_an_ab_makes_the_server_search_no_history_again(store, at, monkeypatch):
    add_run(store, [result()])
    get(at.runs("default"))
    monkeypatch.setattr(watch, "read_past", None)
    add_ab(store, [])
    assert "ab-1" in get(at.runs("default"))
