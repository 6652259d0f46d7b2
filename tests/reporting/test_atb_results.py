import json

import pytest

from farm.analysis.report import Report
from farm.formats.atb.case import COLUMNS
from farm.reporting import atb_results
from farm.store.layout import Store
from tests.support.ascend import environment
from tests.support.command import spawn
from tests.support.rows import add_row, write_rows
from tests.support.stores import add_run, result


def read(path):
    header, *lines = ([c.strip() for c in x.split("|")] for x in path.read_text().splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


def stored(name, cells=None, **columns):
    definition = json.dumps(add_row(name, **cells or {}))
    return result(name, case_format="atb", definition=definition, **columns)


@pytest.fixture
def written(tmp_path):
    def write(*rows):
        store = Store(tmp_path / "store")
        atb_results.write(Report(store, add_run(store, rows)), tmp_path / "out")
        files = sorted((tmp_path / "out").rglob("*.csv"))
        return {str(path.relative_to(tmp_path / "out")): read(path) for path in files}

    return write


def test_a_native_sweep_against_its_baseline_file(tmp_path):
    rows = [
        add_row("quick", TestType="Performance", DataGenRange="-1,1;-1,1"),
        add_row("slow", "8,64", TestType="Performance"),
        add_row("refused", InShape="4,8;3,5", ExpectedError="I:ERROR_INVALID_TENSOR_DIM"),
        add_row("elsewhere", SocVersion="Ascend310P"),
        add_row("unreadable", "many"),
    ]
    cases = write_rows(tmp_path / "add.csv", rows)
    baselines = "CaseNum|CaseName|BaseLine(us)\n1|slow|90\n2|quick|200\n"
    (tmp_path / "ElewiseOperation_BaseLine.csv").write_text(baselines)
    options = ["--provider", "atb", "--atb-results", "out"]
    done = spawn("run", cases, *options, env=environment(count=1), cwd=tmp_path)
    assert done.returncode == 1, done.stderr

    quick, slow, refused, unreadable = read(tmp_path / "out" / "add_csvopstest_result.csv")
    assert list(quick)[: len(COLUMNS)] == list(COLUMNS)
    assert {
        "DataGenRange": "-1,1;-1,1",
        "ActualError": "NO_ERROR",
        "Result": "succ:1 fail:0",
        "CasePassed": "Yes",
        "SetupTime(us)": "30",
        "TotalTime(us)": "100.0",
        "PrecisionPercent": "100.0%",
    }.items() <= quick.items()
    assert (slow["CasePassed"], unreadable["CasePassed"]) == ("No", "No")
    assert "1.11 times the 90 us" in slow["ActualError"]
    assert (refused["Result"], refused["CasePassed"]) == ("succ:0 fail:1", "Yes")
    assert refused["ActualError"] == refused["ExpectedError"]


def test_one_bad_element_in_millions_is_short_of_100(written):
    numbers = {"elements": 10**9, "bad_elements": 1, "error_ratio": 3.0}
    row = stored("a", {"OutNum": "2"}, status="failed", actual_error="NO_ERROR", **numbers)
    assert written(row)["cases_csvopstest_result.csv"][0]["PrecisionPercent"] == "99.99%;99.99%"


def test_files_of_one_name_and_socs_stay_apart(written):
    files = written(
        stored("a", row_id="x/add.csv:2"),
        stored("b", row_id="y/add.csv:2"),
        stored("c", row_id="x/add.csv:2", soc="Ascend950"),
        stored("d", row_id="y/add.xlsx:2"),
    )
    assert sorted(rows[0]["CaseName"] for rows in files.values()) == ["a", "b", "c", "d"]
    assert "Ascend950/x/add_csvopstest_result.csv" in files


def test_text_can_neither_shift_columns_nor_run_as_a_formula(written):
    row = stored("=1|2\n3", {"DataGenRange": "-2+cmd()"}, status="crashed", reason="a|b")
    (cells,) = written(row)["cases_csvopstest_result.csv"]
    assert (cells["CaseName"], cells["DataGenRange"]) == ("'=1¦2 3", "'-2+cmd()")
    assert (cells["ActualError"], cells["CasePassed"]) == ("crashed: a¦b", "No")
