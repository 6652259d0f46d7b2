import json

import pytest

from tests.support.command import invoke
from tests.support.rows import add_row, row, write_rows

RELU = {"activationType": 1}


def out(shape, dtype="float16"):
    return {"OutNum": "1", "OutDType": dtype, "OutFormat": "nd", "OutShape": shape}


def lint(*arguments):
    result = invoke("lint", *arguments, "--format", "json")
    return result.exit_code, json.loads(result.stdout)


def faults(*arguments):
    status, records = lint(*arguments)
    return status, [record for record in records if record["severity"] != "note"]


@pytest.mark.parametrize(
    ("cells", "check", "severity", "words"),
    [
        (add_row(OpParam="{oops"), "malformed", "error", "OpParam: not JSON"),
        (add_row(InFormat="nd"), "malformed", "error", "InFormat: has 1 of the 2 items"),
        (add_row(InTensorFile="gone.bin"), "malformed", "error", "gone.bin"),
        (add_row(InFormat="nd;nd;nd"), "surplus-items", "warning", "InFormat has 3 items"),
        (add_row(**out("16,32")), "output-shape", "error", "inference gives float16[16,64]"),
        (
            row("Activation", RELU, "4", "bf16", **out("5", "bf16"), SocVersion="Ascend910B"),
            "output-shape",
            "error",
            "[4]",
        ),
        (add_row(InDType="int8;int8"), "expected-error", "error", "I:ERROR_INVALID_TENSOR_INI"),
        (add_row(**out("16,64", "bf16")), "expected-error", "error", "S:ERROR_INVALID_TENSOR_INI"),
        (add_row(ExpectedError="I:ERROR_INVALID_PARAM"), "expected-error", "error", "I:NO_ERROR"),
        (row("Activation", RELU, "4", "bf16"), "split-socs", "error", "PARAM unless a 950 has"),
        (add_row(DataGenType="zero;zero"), "tests-nothing", "warning", "all zeros"),
        (add_row(DataGenRange="0,0;0,0"), "tests-nothing", "warning", "all zeros"),
        (
            add_row(InDType="int32;int32", DataGenRange="1,9;0,1"),
            "tests-nothing",
            "warning",
            "input 1",
        ),
        (add_row(DataGenRange="-inf,inf;0,1"), "tests-nothing", "warning", "all NaN"),
        (
            row("Where", {}, "4;4;4", "int8;float16;float16", DataGenRange="0,1;0,1;0,1"),
            "tests-nothing",
            "warning",
            "input 0",
        ),
        (add_row(TestType="Performance"), "perf-among-func", "warning", "farm split"),
        (add_row("renamed", shape="2"), "duplicate", "warning", "line 2"),
        (add_row(SocVersion="Ascend910B;Ascend950"), "stray-text", "warning", "comma"),
    ],
)
def test_each_fault_is_reported_once_with_its_place(tmp_path, cells, check, severity, words):
    path = write_rows(tmp_path / "rows.csv", [add_row(shape="2"), cells])
    status, (found,) = faults(path)
    assert (found["source_file"], found["source_line"]) == (str(path), 3)
    assert (found["check"], found["severity"]) == (check, severity)
    assert words in found["message"]
    assert status == (severity == "error")
    assert invoke("lint", path, "--strict").exit_code == 1


def test_rows_that_only_look_wrong(tmp_path):
    rows = [
        add_row(InFormat="nd;nd;", SocVersion="Ascend910B"),
        add_row(SocVersion="Ascend950"),
        add_row(DataGenType="random;zero"),
        add_row(ExpectedError="E:ERROR_RT_FAIL"),
        add_row(InDType="int8;int8", ExpectedError="C:NO_ERROR"),
        add_row(shape="1000000,100000"),
        row("Gather", {}, "8,4;3", "float16;int32", DataGenRange="-1,1;0,1"),
        row("AllGather", {"rank": 7, "rankSize": 2}, "4"),
    ]
    assert faults(write_rows(tmp_path / "rows.csv", rows)) == (0, [])


def test_soc_narrows_the_rules(tmp_path):
    path = write_rows(tmp_path / "rows.csv", [row("Activation", RELU, "4", "bf16")])
    assert faults(path, "--soc", "910B") == (0, [])
    assert faults(path, "--soc", "950")[1][0]["check"] == "expected-error"


def test_a_negative_row_takes_its_check_off_the_list(tmp_path):
    def unreached(*rows):
        records = lint(write_rows(tmp_path / "rows.csv", rows))[1]
        return {record["message"] for record in records if record["check"] == "unreached-check"}

    legal, odd = (row("SwigluQuant", {"quantType": 0}, shape) for shape in ("2,64", "2,65"))
    before = unreached(legal)
    after = unreached(legal, odd | {"ExpectedError": "I:ERROR_INVALID_TENSOR_DIM"})
    assert before - after == {"I:ERROR_INVALID_TENSOR_DIM unless the width is even"}
    assert "I:ERROR_INVALID_TENSOR_DIM unless a row fits the chip's buffer" in after
    assert unreached(legal, odd | {"ExpectedError": "I:ERROR_INVALID_PARAM"}) == before


def test_an_operator_without_rules_is_noted(tmp_path):
    status, (note,) = lint(write_rows(tmp_path / "rows.csv", [row("Liner", {}, "4")]))
    assert (status, note["check"]) == (0, "no-rules")
    assert "LinearOperation" in note["message"]


def test_text_reads_like_a_compilers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "rows.csv", [add_row(InFormat="nd;n\x1bd")])
    result = invoke("lint", "rows.csv")
    assert result.stdout.startswith("rows.csv:2: error: InFormat: unknown format")
    assert "\x1b" not in result.stdout
    assert "rows: 1, errors: 1" in result.stderr


@pytest.mark.parametrize("content", [None, b"", b"\0\1\2", b"a|b\n1|2\n"])
def test_unreadable_files(tmp_path, content):
    path = tmp_path / "rows.csv"
    if content is not None:
        path.write_bytes(content)
    for command in ("lint", "split"):
        result = invoke(command, path)
        assert result.exit_code == 2
        assert "rows.csv" in result.stderr


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [
        ("Elewise*/Requirements/*_Cast_Precision.csv", range(169, 234)),
        ("Repeat*/Requirements/*_Support_Bf16_Precision.csv", [44, 45, 46]),
        ("RopeOperation/Boundary_value/csv_test/*_TestCase.csv", [12]),
        ("TransposeOperation/Smoke/*_TestCase.csv", [21]),
        ("apitest/linear.csv", [270]),
        ("AllToAllVOperation/Requirements/*_Support_Atlas_Precision.csv", [29, 30]),
        ("IndexAdd*/Requirements/*_Add_Precision.csv", [65, 66, *range(68, 78)]),
    ],
)
def test_the_known_faults_of_atbs_own_files(real_data, pattern, lines):
    (path,) = (real_data / "atb" / "cases").rglob(pattern)
    errors = {record["source_line"] for record in lint(path)[1] if record["severity"] == "error"}
    assert errors >= set(lines)
