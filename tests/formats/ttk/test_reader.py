from collections import Counter

import pytest

from farm.cases.model import InvalidCase
from farm.errors import FarmError
from farm.formats.loading import load
from tests.support.ttk import kernel, to_case, write_rows

HEADER = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,attributes,remark\n"
ROW = 'a,torch.abs,"((2,3),)",float32'


def read(tmp_path, text):
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    return load([tmp_path / "cases.csv"]).cases


def test_every_real_row_is_read(real_data):
    cases = load([real_data / "ttk"]).cases
    assert not [case.problem for case in cases if isinstance(case, InvalidCase)]
    assert Counter(case.mode for case in cases) == {"e2e": 65, "aclnn": 37, "kernel": 31}


def test_one_bad_cell_spoils_one_row(tmp_path):
    rows = [
        ROW,
        'b,torch.abs,"((2,",float32',
        f"{ROW},{'x' * 100_001}",
        f"{ROW},,commas, in, a remark",
    ]
    cases = read(tmp_path, HEADER + "\n".join(rows))
    problems = [getattr(case, "problem", "").partition(":")[0] for case in cases]
    assert problems == ["", "tensor_view_shapes", "attributes", ""]
    assert cases[0].case_id == cases[3].case_id


def test_a_row_with_unquoted_commas_says_so(tmp_path):
    (case,) = read(tmp_path, "api_name,tensor_view_shapes,tensor_dtypes\ntorch.abs,((2,3),),f32")
    assert "needs double quotes" in case.problem
    assert case.name == "auto_testcase_name_1"


def test_a_misspelt_column_gets_a_warning_and_a_foreign_one_none(tmp_path):
    (case,) = read(
        tmp_path, f"{HEADER.replace('attributes,remark', 'atributes,owner')}{ROW},{{}},me"
    )
    assert case.warnings == ("the column atributes is ignored; TTK's is called attributes",)


def test_a_header_needs_a_subject(tmp_path):
    with pytest.raises(FarmError, match="lacks api_name or op_name"):
        read(tmp_path, "testcase_name,input_shapes\na,()")


def test_older_columns_and_empty_braces_give_the_case_of_todays_columns(tmp_path):
    old = {
        "op_name": "add",
        "stc_inputs": "[[4,8],[4,8]]",
        "stc_input_dtypes": "['float16','float16']",
        "stc_input_as_list_distribution": "",
        "stc_outputs": "[[4,8]]",
        "output_dtypes": "['float16']",
        "other_runtime_params": "{'shape': [4, 8]}",
        "manual_input_data_binaries": "{}",
    }
    constant = {
        "const_input_indexes": "(1,)",
        "dyn_inputs": "((-1,-1),(2,),(-1,-1))",
        "dyn_input_dtypes": "('float16','int32','float16')",
    }
    listed = {"stc_input_as_list_distribution": "[2]"}
    path = write_rows(tmp_path / "old.csv", [old, old | constant, old | listed])
    modern = [
        {"input_shapes": "((4,8),(4,8))"},
        {"input_shapes": "((4,8),(2,),(4,8))", "input_dtypes": constant["dyn_input_dtypes"]},
        {"input_shapes": "(((4,8),(4,8)),)"},
    ]
    assert [case.case_id for case in load([path]).cases] == [
        to_case(kernel(attributes=old["other_runtime_params"], **cells)).case_id for cells in modern
    ]
