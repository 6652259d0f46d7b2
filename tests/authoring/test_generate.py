import json

import pytest

from farm.authoring import catalogue
from farm.cases.model import Kind
from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.atb.case import COLUMNS
from farm.formats.loading import load
from farm.formats.running import run_case
from farm.operators.base import OPERATORS
from farm.socs import Soc
from tests.support.command import invoke

BOTH = {Soc.ASCEND_910B, Soc.ASCEND_950}
QUICK_ELEMENTS = 100_000


def generated(op, folder, *options):
    result = invoke("generate", op, "-o", folder, *options)
    assert (result.exit_code, result.stderr) == (0, "")
    return {path.stem.rpartition("_")[2]: load([path]).cases for path in folder.iterdir()}


@pytest.mark.parametrize("op", OPERATORS.names())
def test_every_operators_files_lint_clean_reach_each_check_and_pass(op, tmp_path):
    files = generated(op, tmp_path)
    assert json.loads(invoke("lint", tmp_path, "--format", "json").stdout) == []
    assert 5 <= sum(case.expected.stage is None for case in files["func"]) <= 15
    assert 5 <= len(files["perf"]) <= 10
    assert {case.kind for case in files["perf"]} == {Kind.PERF}
    assert len({case.name for case in files["func"]}) == len(files["func"])
    for case in files["func"]:
        size = case.elements + sum(spec.elements for spec in case.outputs)
        if case.expected.stage or (case.ranks == 1 and size <= QUICK_ELEMENTS):
            for soc in case.socs:
                outcome = run_case(case, Context(Cpu(), soc=soc))
                assert outcome.status == "passed", f"{case.name} on {soc}: {outcome.reason}"


@pytest.fixture(scope="module")
def swiglu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swiglu")
    return folder, generated("SwigluQuant", folder, "--test")


def test_the_files_are_named_after_the_operator_and_have_atbs_columns(swiglu):
    folder, files = swiglu
    for part in ("func", "perf", "test"):
        header, *rows = (folder / f"swiglu_quant_{part}.csv").read_text().splitlines()
        assert header.replace(" ", "") == "|".join(COLUMNS)
        assert {row.count("|") for row in rows} == {20}
    assert [case.case_id for case in files["test"]] == [
        case.case_id for case in files["func"] + files["perf"]
    ]
    assert invoke("lint", folder, "--strict").exit_code == 0


def test_positives_cover_the_usual_sizes_and_each_limit(swiglu):
    positives = [case for case in swiglu[1]["func"] if case.expected.stage is None]
    shapes = {case.shapes[0] for case in positives}
    assert shapes >= {(512, 7168), (256, 12288), (1, 2), (16, 130), (2048, 256)}
    assert shapes >= {(2, 15712), (2, 10144)}
    assert {case.dtype for case in positives} == {"float16", "bfloat16"}


def test_a_row_is_split_exactly_where_the_socs_disagree(swiglu):
    rows = swiglu[1]["func"]
    by_name = {case.name: case for case in rows}
    split = [case for case in rows if case.socs != BOTH]
    assert {case.cell("SocVersion") for case in rows} == {"Ascend910B,Ascend950", *BOTH}
    for case in split:
        stem = case.name.removesuffix("910B").removesuffix("950")
        old, new = by_name[f"{stem}910B"], by_name[f"{stem}950"]
        assert (old.socs, new.socs) == ({Soc.ASCEND_910B}, {Soc.ASCEND_950})
        assert old.inputs == new.inputs
        assert old.expected != new.expected
    assert {case.shapes[0] for case in split} == {(256, 12288), (2, 15712), (2, 10146)}


def test_negatives_cover_each_kind_of_mistake(swiglu):
    errors = {case.name.split("_", 2)[2]: case.expected_error for case in swiglu[1]["func"]}
    assert errors.items() >= {
        ("WrongDtype", "I:ERROR_INVALID_TENSOR_INI_MATCH"),
        ("WrongFormat", "I:ERROR_INVALID_TENSOR_INI_MATCH"),
        ("WrongRank", "I:ERROR_INVALID_TENSOR_DIM_NUM"),
        ("WrongDim", "I:ERROR_INVALID_TENSOR_DIM"),
        ("WrongQuantType", "C:ERROR_INVALID_PARAM"),
        ("WrongOutputDim", "S:ERROR_INVALID_TENSOR_DIM"),
        ("PastLimit", "I:ERROR_INVALID_TENSOR_DIM"),
    }


def test_perf_rows_grow(swiglu):
    sizes = [case.elements for case in swiglu[1]["perf"]]
    assert sizes == sorted(sizes)
    assert sizes[-1] > 1000 * sizes[0]


def test_other_socs(tmp_path):
    rows = generated("Concat", tmp_path, "--soc", "310P")["func"]
    assert {case.cell("SocVersion") for case in rows} == {"Ascend310P"}
    result = invoke("generate", "RopeGrad", "-o", tmp_path, "--soc", "950")
    assert result.exit_code == 2
    assert "RopeGrad does not exist on Ascend950" in result.stderr


def test_nothing_is_overwritten_unless_told(tmp_path):
    mine = tmp_path / "concat_perf.csv"
    mine.write_text("mine")
    result = invoke("generate", "Concat", "-o", tmp_path)
    assert result.exit_code == 2
    assert "concat_perf.csv" in result.stderr
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")
    assert generated("Concat", tmp_path, "--force")["perf"]


@pytest.mark.parametrize("name", ["RmsNormOperation", "RmsNorm", "rms_norm", "rmsnorm"])
def test_an_operator_has_several_spellings(name):
    assert catalogue.named(name) is OPERATORS["RmsNormOperation"]


def test_an_unknown_operator_lists_the_nearest(tmp_path):
    result = invoke("generate", "Sofmax", "-o", tmp_path / "new")
    assert result.exit_code == 2
    assert "the nearest are Softmax" in result.stderr
    assert not (tmp_path / "new").exists()
