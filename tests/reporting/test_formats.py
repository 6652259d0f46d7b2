import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from openpyxl import load_workbook

from farm.analysis.report import Report
from farm.errors import FarmError
from farm.reporting import files, workbook
from farm.store.layout import Store
from tests.support.monitoring import AWKWARD
from tests.support.stores import add_run, add_series, live_run, remeasured, result

SUFFIXES = (".csv", ".json", ".xlsx", ".xml", ".md", ".html")

ROWS = [
    result("=SUM(A1)", error_ratio=1e-9, duration_s=0.5),
    result(AWKWARD, status="failed", reason="off by\x1b[2J one", error_ratio=float("nan")),
    *remeasured("Timed", 20.0, 10.0, baseline="torch", speedup=1.5),
]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def export(store, suffix, run):
    path = store.root.parent / "out" / f"run{suffix}"
    files.write(Report(store, run), path)
    return path


def junit(store, rows, **fields):
    return ElementTree.parse(export(store, ".xml", add_run(store, rows, **fields))).getroot()


def markdown(store, run):
    """The text of each heading, paragraph and cell, and the kinds of token in them."""
    tokens = MarkdownIt("commonmark").enable("table").parse(export(store, ".md", run).read_text())
    inlines = [token.children for token in tokens if token.type == "inline"]
    texts = ["".join(child.content for child in children) for children in inlines]
    return texts, {child.type for children in inlines for child in children}


def test_json_has_each_final_result_with_its_types(store):
    first, second, third = json.loads(export(store, ".json", add_run(store, ROWS)).read_text())
    assert (first["case_name"], first["error_ratio"], first["flaky"]) == ("=SUM(A1)", 1e-9, False)
    assert (second["case_name"], second["error_ratio"]) == (AWKWARD, None)
    assert (third["latency_us"], third["started_at"]) == (10, "2025-01-01T02:00:00+00:00")


def test_csv_keeps_formulas_and_control_characters_inert(store):
    with export(store, ".csv", add_run(store, ROWS)).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["case_name"] for row in rows] == ["'=SUM(A1)", AWKWARD, "Timed"]
    assert rows[1]["reason"] == r"off by\x1b[2J one"


def test_a_workbook_has_typed_cells_and_goes_on_to_another_sheet(store, monkeypatch):
    monkeypatch.setattr(workbook, "_SHEET_ROWS", 2)
    first, second = load_workbook(export(store, ".xlsx", add_run(store, ROWS)))
    assert (first["A2"].value, first["A2"].data_type) == ("=SUM(A1)", "s")
    assert first["A3"].value == AWKWARD
    assert dict(zip(*second.values, strict=True))["latency_us"] == 10


@pytest.mark.parametrize(
    ("columns", "strict", "verdict"),
    [
        ({"status": "failed"}, False, "failure"),
        ({"status": "timeout"}, False, "failure"),
        ({"status": "error"}, False, "error"),
        ({"status": "invalid"}, False, "error"),
        ({"status": "unsupported"}, False, "skipped"),
        ({"status": "unsupported"}, True, "error"),
        ({"status": "failed", "known_failure": "a driver bug"}, False, "skipped"),
    ],
)
def test_junit_verdicts(store, columns, strict, verdict):
    root = junit(store, [result("Good"), result("Other", **columns)], job={"strict": strict})
    good, other = ([child.tag for child in test] for test in root.iter("testcase"))
    assert (good, other) == (["properties"], ["properties", verdict])
    totals = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == ["2", *(str(int(verdict == v)) for v in ("failure", "error", "skipped"))]


def test_junit_numbers_namesakes_so_that_none_hides_another(store):
    root = junit(store, [result(name) for name in ("A", "A [2]", "A", "A")])
    assert [test.get("name") for test in root.iter("testcase")] == ["A", "A [2]", "A [3]", "A [4]"]


@pytest.mark.parametrize(
    ("rows", "stopped_by", "fault"),
    [([result()], "the deadline", "incomplete"), ([result(status="skipped")], None, "nothing")],
)
def test_a_sweep_that_fell_short_is_never_green(store, rows, stopped_by, fault):
    assert fault in junit(store, rows, stopped_by=stopped_by).find(".//error").get("message")
    (headline, *_), _ = markdown(store, store.find())
    assert "❌" in headline
    assert fault in headline


def test_markdown_gives_the_verdict_as_it_was_after_that_run(store):
    runs = add_series(store, error_ratio=[0.1, 0.6, 0.1])
    summaries = [markdown(store, run)[0] for run in runs]
    verdicts = [texts[0].removeprefix("npu-farm: ") for texts in summaries]
    assert verdicts == [
        "✅ 1 row passed",
        "✅ 1 row passed; ⚠️ 1 open regression",
        "✅ 1 row passed",
    ]
    assert "error ratio 0.1 → 0.6" in summaries[1]


def test_markdown_is_short_however_much_failed(store):
    rows = [result(f"Case{n}", status="failed", reason="why " * 500) for n in range(500)]
    text = export(store, ".md", add_run(store, rows)).read_text()
    assert "And 480 more." in text
    assert len(text) < 10_000


@settings(max_examples=25)
@given(st.text("`|\\<>[]()*_&@!\n a\0\ufffe", min_size=1, max_size=12))
def test_any_name_is_well_formed_xml_and_stays_in_its_markdown_cell(tmp_path_factory, name):
    store = Store(tmp_path_factory.mktemp("names") / "results")
    root = junit(store, [result(name, status="failed", reason="end", log=name)])
    assert root.get("failures") == "1"
    texts, kinds = markdown(store, store.find())
    assert texts[texts.index("cases.csv:2") - 2 :][:4:3] == ["failed", "end"]
    assert kinds <= {"text", "code_inline", "strong_open", "strong_close"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_live_run_and_an_empty_one_can_be_written(store, suffix):
    empty = add_run(store, [], stopped_by="no device")
    writer = live_run(store, ROWS)
    sizes = [export(store, suffix.upper(), run).stat().st_size for run in (empty, writer.run)]
    writer.finish()
    assert 0 < sizes[0] < sizes[1]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_run_is_named_and_leaves_the_old_file(store, suffix):
    run = add_run(store, ROWS)
    path = export(store, suffix, run)
    old = path.read_bytes()
    store.folder(run.run_id).parquet.write_bytes(b"PAR1")
    with pytest.raises(FarmError, match=run.run_id):
        files.write(Report(store, run), path)
    assert {each.read_bytes() for each in path.parent.iterdir()} == {old}


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.txt", r"\.csv.*\.html"), ("folder.csv", "is a folder"), ("file/a.csv", "cannot write")],
)
def test_a_bad_path_is_refused_beforehand(tmp_path, name, message):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(FarmError, match=message):
        files.check(tmp_path / name)


def test_printing_records_imports_nothing_heavy():
    script = "import sys, farm.reporting.records; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pyarrow", "pydantic", "jinja2", "openpyxl"} & set(loaded)
