"""Every output shows the same verdict and the same counts for a run."""

import csv
import io
import json
import re
from collections import Counter
from contextlib import redirect_stdout
from xml.etree import ElementTree

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.analysis.report import Report
from farm.outcome import Status
from farm.reporting import sweep_summary
from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.monitoring import values
from tests.support.pages import statuses_in
from tests.support.stores import add_run, result

EXIT = {"passed": 0, "failed": 1, "incomplete": 3, "nothing tested": 3}
LAST_LINE = {"nothing tested": "NOTHING WAS TESTED"}
JUDGED = ("passed", "failed", "oom", "timeout", "crashed")
EXPIRED = {"case": "Old", "reason": "a reason", "expires": "2024-12-01"}

ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "status": st.sampled_from(["passed"] * 6 + [status.value for status in Status]),
            "known_failure": st.sampled_from([None, None, "on the list"]),
            "latency_us": st.sampled_from([None, None, 5.0]),
        }
    ),
    max_size=5,
)


def expected_verdict(rows, strict, expired, stopped):
    if stopped:
        return "incomplete"
    if not any(row["status"] in JUDGED or row["latency_us"] for row in rows):
        return "nothing tested"
    harmless = ["passed"] if strict else ["passed", "skipped", "unsupported"]
    failing = [row for row in rows if row["status"] not in harmless and not row["known_failure"]]
    return "failed" if failing or expired else "passed"


def check_every_output(folder, rows, verdict, *, strict=False, expired=False, stopped=False):
    store = Store(folder / "results")
    job = {"strict": strict, "known_failures": [EXPIRED] * expired}
    stored = [result(f"Case{number}", **row) for number, row in enumerate(rows)]
    run = add_run(store, stored, stopped_by="it was stopped" if stopped else None, job=job)
    counts = Counter(row["status"] for row in rows)
    files = {kind: folder / f"run.{kind}" for kind in ("xml", "md", "csv", "json", "xlsx", "html")}
    outputs = [part for path in files.values() for part in ("-o", path)]

    shown = invoke("report", "--results", store.root, *outputs)
    with redirect_stdout(io.StringIO()) as summary:
        sweep_summary.print_summary(Report(store, run))
    assert shown.exit_code == EXIT[verdict]
    for text in (shown.stdout, summary.getvalue()):
        assert text.splitlines()[-1].startswith(LAST_LINE.get(verdict, verdict.upper()))
        assert all(f"{count} {status}" in text for status, count in counts.items())

    as_json = json.loads(invoke("report", "--results", store.root, "--format", "json").stdout)
    for record in (as_json, sweep_summary.as_json(Report(store, run))):
        assert (record["verdict"], +Counter(record["counts"])) == (verdict, counts)

    junit = ElementTree.parse(files["xml"]).getroot()
    tests = [test for test in junit.iter("testcase") if test.get("classname") != "farm"]
    red = [test for test in tests if {"failure", "error"} & {part.tag for part in test}]
    assert (junit.get("failures") == junit.get("errors") == "0") == (verdict == "passed")
    assert (len(tests), len(red)) == (len(rows), len(as_json["failures"]))

    markdown = files["md"].read_text()
    assert ("✅" in markdown.splitlines()[0]) == (verdict == "passed")
    assert {s: int(n) for n, s in re.findall(r"\*\*(\d+)\*\* (\w+)", markdown)} == counts

    header, *lines = openpyxl.load_workbook(files["xlsx"]).active.values
    for table in (
        csv.DictReader(files["csv"].read_text().splitlines()),
        json.loads(files["json"].read_text()),
        [dict(zip(header, line, strict=True)) for line in lines],
    ):
        assert Counter(record["status"] for record in table) == counts

    page = files["html"].read_text()
    assert re.search(r'class="verdict [^>]*>([^<]*)', page)[1] == verdict
    assert statuses_in(page) == counts

    metrics = invoke("metrics", "--results", store.root).stdout
    assert values(metrics, "farm_last_run_verdict", verdict=verdict) == [1]
    assert +Counter({s: sum(values(metrics, "farm_cases", status=s)) for s in Status}) == counts


@settings(max_examples=20)
@given(
    ROWS,
    st.booleans(),
    st.sampled_from([False] * 3 + [True]),
    st.sampled_from([False] * 4 + [True]),
)
def test_on_random_runs(tmp_path_factory, rows, strict, expired, stopped):
    verdict = expected_verdict(rows, strict, expired, stopped)
    folder = tmp_path_factory.mktemp("run")
    check_every_output(folder, rows, verdict, strict=strict, expired=expired, stopped=stopped)


PASS = {"status": "passed"}


@pytest.mark.parametrize(
    ("rows", "job", "verdict"),
    [
        ([PASS], {"expired": True}, "failed"),
        ([{"status": "skipped", "latency_us": 5.0}], {}, "passed"),
        ([PASS, {"status": "error", "known_failure": "why"}], {}, "passed"),
        ([PASS, {"status": "unsupported", "known_failure": "why"}], {"strict": True}, "passed"),
    ],
)
def test_on_known_failures_and_rows_that_are_only_timed(tmp_path, rows, job, verdict):
    check_every_output(tmp_path, rows, verdict, **job)
