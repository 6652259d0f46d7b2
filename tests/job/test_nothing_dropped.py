"""What a user asks for is either run or refused."""

import json
from datetime import datetime, timedelta, timezone

import openpyxl
import pytest

from tests.support import ttk
from tests.support.command import invoke
from tests.support.rows import add_row, write_rows
from tests.support.stores import add_series, records


def listed(*arguments):
    done = invoke("list", *arguments, "--format", "json")
    assert done.exit_code == 0, done.output
    return sorted(row["case_name"] for row in json.loads(done.stdout))


def refusal(*arguments):
    done = invoke(*arguments)
    assert done.exit_code == 2, done.output
    return done.stderr


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "cases").mkdir()
    write_rows(tmp_path / "cases/a.csv", [add_row("A"), add_row("B")])
    return tmp_path / "cases"


def test_a_linked_folder_is_read_once_even_if_links_go_in_circles(cases, tmp_path):
    (tmp_path / "more").mkdir()
    write_rows(tmp_path / "more/c.csv", [add_row("C")])
    for name, target in {"one": "../more", "two": "../more", "here": ".", "up": ".."}.items():
        (cases / name).symlink_to(target)
    (tmp_path / "more/back").symlink_to(cases)
    (cases / "gone").symlink_to("nowhere")
    (cases / "loop").symlink_to("loop")
    assert listed(cases) == ["A", "B", "C"]
    assert "gone: is a link to nothing" in invoke("list", cases).stderr


def test_a_result_file_is_known_by_its_columns(cases):
    write_rows(cases / "topk_result.csv", [add_row("TopK")])
    header, *rows = (cases / "a.csv").read_text().splitlines()
    results = [f"{header}|CasePassed", *(f"{row}|Yes" for row in rows)]
    (cases / "a_csvopstest_result.csv").write_text("\n".join(results))
    (cases / "b_result.csv").write_text("testcase_name,precision_status\nB,PASS\n")
    assert listed(cases) == ["A", "B", "TopK"]
    assert "result" not in invoke("list", cases).stderr


@pytest.mark.parametrize("order", [[1, 2], [1, 0, 2]], ids=["lost", "sorted down"])
@pytest.mark.parametrize(
    ("write", "row"), [(write_rows, add_row()), (ttk.write_rows, ttk.e2e("torch.add"))]
)
def test_a_row_with_no_header_above_it_is_refused(cases, write, row, order):
    write(cases / "b.csv", [row, row])
    lines = (cases / "b.csv").read_text().splitlines()
    (cases / "b.csv").write_text("\n".join(lines[number] for number in order))
    assert "b.csv:1: this row has no header" in refusal("list", cases)


def test_other_tables_in_a_folder_are_named_and_passed_over(cases):
    (cases / "owners.csv").write_text("op,owner\nLinearOperation,kernels\n")
    (cases / "old.xls").write_bytes(b"\xd0\xcf")
    assert listed(cases) == ["A", "B"]
    assert all(name in invoke("list", cases).stderr for name in ("owners.csv", "old.xls"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_every_sheet_is_read_whatever_its_format(cases, tmp_path):
    header, a, b = (line.split("|") for line in (cases / "a.csv").read_text().splitlines())
    e2e = ttk.e2e("torch.add", testcase_name="C")
    path = workbook(
        tmp_path / "c.xlsx", one=[header, a], two=[header, b], three=[[*e2e], [*e2e.values()]]
    )
    rows = json.loads(invoke("list", path, "--format", "json").stdout)
    assert [(row["case_name"], row["row_id"]) for row in rows] == [
        ("A", "c.xlsx:2"),
        ("B", "c.xlsx[two]:2"),
        ("C", "c.xlsx[three]:2"),
    ]
    assert "c.xlsx[two]:1" in refusal("list", workbook(path, one=[header, a], two=[b]))


@pytest.mark.parametrize(
    "flags", [["-t", "A,Bee"], ["-t", "A", "-t", "Bee*"], ["--op", "Elewise,Bee"]]
)
def test_a_name_that_matches_nothing_is_refused(cases, store, flags):
    assert "'Bee" in refusal("run", cases, *flags, "--results", store.root)


@pytest.mark.parametrize("flags", [["--op", "Elewize"], ["--soc", "950"]])
def test_a_filter_of_regressions_that_matches_no_result_is_refused(store, flags):
    add_series(store, status=["passed", "failed"])
    assert flags[1] in refusal("regressions", *flags, "--results", store.root)
    records(store, "regressions", "--op", "elewise", "--soc", "910b", status=1)


def test_an_import_from_the_future_is_refused(store, tmp_path):
    tomorrow = datetime.now(timezone.utc) + timedelta(days=1)
    text = f"started_at,case_name,op,soc,latency_us\n{tomorrow.isoformat()},Add,Add,910B,5\n"
    (tmp_path / "h.csv").write_text(text)
    assert "in the future" in refusal("import", tmp_path / "h.csv", "--results", store.root)
    assert not store.runs()
