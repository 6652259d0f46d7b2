import csv
import errno
import io
import tempfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import records

HEADER = "started_at,case_name,op,soc,latency_us"
CLEAN = f"""{HEADER},status,error_ratio,commit
2025-01-13T02:00:00Z,加法,ElewiseOperation,Ascend910B,1234.5,passed,0.25,aaa
2025-01-13T02:00:00Z,加法,ElewiseOperation,Ascend950,600,passed,0.25,aaa
2025-02-01T02:00:00Z,加法,ElewiseOperation,Ascend910B,,failed,1.5,bbb
"""
ROWS = (
    "SELECT started_at, case_name, soc, latency_us, status, error_ratio FROM results ORDER BY ALL"
)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def imported(store, text, *flags, name="history.csv", encoding="utf-8"):
    path = store.root.parent / name
    path.write_bytes(text.encode(encoding))
    return invoke("import", path, *flags, "--results", store.root)


def column(store, name):
    return [row[name] for row in records(store, "sql", "FROM results ORDER BY source_line")]


def test_one_run_for_each_time_and_soc(store):
    assert imported(store, CLEAN, "--track", "nightly").exit_code == 0
    runs = [(run.track, run.labels["commit"], run.planned) for run in store.runs()]
    assert runs == [("nightly", "aaa", 1), ("nightly", "aaa", 1), ("nightly", "bbb", 1)]
    assert column(store, "latency_us") == [1234.5, 600, None]
    assert len(set(column(store, "case_id"))) == 1
    found = records(store, "regressions", "--track", "nightly", status=1)
    assert [(c["kind"], *c["suspects"]) for c in found] == [("status", "commit aaa..bbb")]


SAVED = {
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"), "utf-8"),
    "gbk": (CLEAN, "gbk"),
    "utf-16 with tabs": (CLEAN.replace(",", "\t"), "utf-16"),
    "padded bars": (CLEAN.replace(",", " | "), "utf-8"),
    "title and comments": (f"Nightly results\n\n{CLEAN}\n# done\n,,,,,,,\n", "utf-8"),
    "spelt header": (CLEAN.replace("started_at,case_name", "Started At,CaseName"), "utf-8"),
    "german": (
        CLEAN.replace(",", ";")
        .replace("1234.5", "1.234,5")
        .replace(".25", ",25")
        .replace("1.5", "1,5"),
        "utf-8",
    ),
    "american": (
        CLEAN.replace("2025-01-13T02:00:00Z", "1/13/25 2:00 AM")
        .replace("2025-02-01T02:00:00Z", "2/1/25 2:00 AM")
        .replace("1234.5", '"1,234.50"')
        .replace("passed", "PASS"),
        "utf-8",
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_adds_nothing(store, way):
    imported(store, CLEAN)
    before = records(store, "sql", ROWS)
    text, encoding = SAVED[way]
    done = imported(store, text, name="again.csv", encoding=encoding)
    assert done.stderr == "0 results added to 0 runs; 3 were there already\n"
    assert records(store, "sql", ROWS) == before


def test_a_workbook_with_real_dates_and_numbers(store, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER.split(","))
    book.active.append([datetime(2025, 1, 13, 2), "Add", "Op", 950, 1234.5])
    book.save(tmp_path / "history.xlsx")
    records(store, "import", tmp_path / "history.xlsx", status=0)
    [row] = records(store, "sql", ROWS)
    assert list(row.values())[:4] == ["2025-01-13T02:00:00+00:00", "Add", "Ascend950", 1234.5]


def test_a_file_that_has_grown_adds_only_what_is_new(store):
    add, mul = "2025-01-01,Add,Op,910B,10\n", "2025-01-01,Mul,Op,910B,20\n"
    imported(store, f"{HEADER}\n{add}{add}")
    done = imported(store, f"{HEADER}\n{mul}{add}{add}2025-01-02,Add,Op,910B,11\n")
    assert "2 results added to 2 runs; 2 were there already" in done.stderr
    assert [run.planned for run in store.runs()] == [3, 1]
    assert len(records(store, "sql", "SELECT DISTINCT run_id, row_id FROM results")) == 4


def test_other_values_for_a_stored_case_are_kept_and_pointed_out(store):
    imported(store, f"{HEADER}\n2025-01-01,Add,Op,910B,10\n")
    assert "keeps both" in imported(store, f"{HEADER}\n2025-01-01,Add,Op,910B,12\n").stderr
    assert sorted(column(store, "latency_us")) == [10, 12]


def test_without_a_status_a_row_passes_only_if_it_shows_that_it_did(store):
    cells = ["10,", "NaN,", "0,0.5", "10,1.5"]
    rows = "".join(f"2025-01-01,Case{n},Op,910B,{text}\n" for n, text in enumerate(cells))
    done = imported(store, f"{HEADER},error_ratio,staus\n{rows}")
    assert column(store, "status") == ["passed", "skipped", "passed", "failed"]
    assert "these columns are ignored: staus" in done.stderr


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("soon,Add,Op,910B,10", "started_at: 'soon' is not a date"),
        ("2025-01-02,,Op,910B,10", "case_name: is empty"),
        ("2025-01-02,Add,Op,,10", "soc: is empty"),
        ("2025-01-02,Add,Op,910B,fast", "latency_us: 'fast' is not a number"),
        ("2025-01-02,Add,Op,910B,10,fine", "status: 'fine' is not one of"),
        ("2025-01-02,Add,Op", "the row has 3 fields and the header 6"),
        ("2025-01-02,Add,Op,910B,10,5,passed", "the row has 7 fields and the header 6"),
        (f"2025-01-02,{'x' * 200_000},Op,910B,10", "case_name: longer than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_row_is_named_and_nothing_of_any_file_is_stored(store, tmp_path, row, cause):
    (tmp_path / "good.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "bad.csv").write_text(f"{HEADER},status\n2025-01-01,Add,Op,910B,1\n{row}\n")
    done = invoke("import", tmp_path / "good.csv", tmp_path / "bad.csv", "--results", store.root)
    assert done.exit_code == 2
    assert f"bad.csv:3: {cause}" in done.stderr
    assert not store.root.exists()


@pytest.mark.parametrize(
    ("cells", "flags", "name", "value"),
    [
        (
            "01/02/2025;Add;Op;910B;1",
            ["--date-order", "dmy"],
            "started_at",
            "2025-02-01T00:00:00+00:00",
        ),
        ("2025-01-01;Add;Op;910B;1,234", ["--decimal-mark", ","], "latency_us", 1.234),
    ],
)
def test_an_ambiguous_file_is_refused_until_an_option_settles_it(store, cells, flags, name, value):
    text = f"{HEADER.replace(',', ';')}\n{cells}\n"
    done = imported(store, text)
    assert done.exit_code == 2
    assert f"history.csv:2: {name}" in done.stderr
    assert flags[0] in done.stderr
    imported(store, text, *flags)
    assert column(store, name) == [value]


@pytest.mark.parametrize(
    "text", ["", HEADER, "\0\1\2", "a,b\n1,2", "started_at,case_name,op\n1,2,3"]
)
def test_a_file_that_holds_no_results_is_refused(store, text):
    done = imported(store, text)
    assert done.exit_code == 2
    assert "history.csv" in done.stderr


def test_a_disk_that_fills_part_way_leaves_the_store_as_it_was(store, monkeypatch):
    write, room = pq.write_table, iter([True, False])

    def write_while_there_is_room(*args, **options):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(*args, **options)

    monkeypatch.setattr(pq, "write_table", write_while_there_is_room)
    assert imported(store, CLEAN).exit_code == 2
    assert not list(store.root.rglob("*.parquet"))


NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)
RESULTS = st.lists(
    st.tuples(st.integers(1, 3), NAMES, st.floats(1e-3, 1e9)), min_size=1, max_size=8
)


@settings(max_examples=25)
@given(RESULTS, st.sampled_from(",;|\t"), st.integers(1, 8))
def test_any_rows_are_stored_once_as_written_whatever_part_came_first(rows, delimiter, part):
    def text(rows):
        file = io.StringIO()
        cells = [(f"2025-01-0{day}", name, "Op", "910B", latency) for day, name, latency in rows]
        csv.writer(file, delimiter=delimiter).writerows([HEADER.split(","), *cells])
        return file.getvalue()

    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "results"))
        for some in (rows[:part], rows, rows[::-1]):
            assert imported(store, text(some), encoding="utf-8-sig").exit_code == 0
        stored = records(store, "sql", "SELECT day(started_at), case_name, latency_us FROM results")
    assert sorted(tuple(row.values()) for row in stored) == sorted(rows)
