import json
import pickle
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import BadCell
from farm.formats.atb.case import COLUMNS
from farm.formats.base import FORMATS
from tests.support.rows import add_row, to_case

OUT = {"OutNum": "1", "OutDType": "float16", "OutFormat": "nd", "OutShape": "16,64"}
ADD = add_row(params={"scale": 2, "backend": "hccl"}, **OUT)
WORDS = "0 1 2 16 1e9 -1 . nan inf float16 nd reserved random I: NO_ERROR Performance 910B"
CELLS = st.lists(
    st.sampled_from([*WORDS.split(), *',,;;{}[]":\\/ \uff11\u00b2\u0663', '{"a":', '"\\ud800"']),
    max_size=6,
).map("".join) | st.text(max_size=5)


def test_case_ids_are_pinned():
    """Stored history and generated inputs depend on these."""
    changes = [
        {},
        {"OutNum": "reserved"},
        {"OutNum": "0"},
        {"TestType": "Performance"},
        {"DataGenType": "random;one", "DataGenRange": "-inf,0.5;0,1"},
        {"ExpectedError": "I:ERROR_INVALID_TENSOR_DIM"},
        {"InFormat": "nd;fractal_nz", "InDType": "bf16;float"},
    ]
    assert [to_case(ADD | cells).case_id for cells in changes] == [
        "5c8b7d52eb14773e",
        "97ad18fbc88ac049",
        "a2ff80164e06951c",
        "8aaa6d699488ddc8",
        "f8889e5c2dbea7db",
        "541e33210b287bbd",
        "1eca3da81446273b",
    ]


@pytest.mark.parametrize(
    "cells",
    [
        {"CaseName": "other", "CaseNum": "9", "SocVersion": "Ascend950", "FromModel": "x"},
        {"OpName": "ElewiseOperation_83_1"},
        {"OpParam": '{ "backend ": " hccl ", "scale": 2.0, "elewiseType": 8 }'},
        {"InShape": " 16, 64 ; 16, 64 ;", "InDType": "Half;FLOAT16;int8", "InFormat": "ND;nd"},
        {"InShape": "16\uff0c64\uff1b\uff116,64"},
        {"InNum": "2.0", "TestType": "function", "ExpectedError": "", "InTensorFile": "nan"},
        {"DataGenType": "customize;customize", "DataGenRange": "-5.0,5;-5,5e0"},
    ],
)
def test_spelling_and_labels_leave_the_id_alone(cells):
    case = to_case(ADD | cells)
    assert (case.case_id, case.params) == (to_case(ADD).case_id, json.loads(ADD["OpParam"]))


def test_an_unknown_parameter_counts_and_text_within_a_string_is_kept():
    params = {"note": 'a "b" \\'}
    assert to_case(add_row(params=params)).params["note"] == params["note"]
    assert to_case(add_row(params=params)).case_id != to_case(add_row()).case_id


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("half", "float16"),
        ("bfloat16", "bf16"),
        ("float32", "float"),
        ("char", "int8"),
        ("int", "int32"),
        ("long", "int64"),
    ],
)
def test_dtype_aliases(alias, name):
    assert to_case(ADD | {"OutDType": alias}).case_id == to_case(ADD | {"OutDType": name}).case_id


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("OutShape", "16.64", "spreadsheet"),
        ("OutShape", "1.28E+11", "spreadsheet"),
        ("OutShape", "1,024", "spreadsheet"),
        ("OutShape", "2026-01-02 00:00:00", "spreadsheet"),
        ("OutShape", "1月2日", "spreadsheet"),
        ("DataGenRange", "-100100;0,1", "spreadsheet"),
        ("OutShape", "16,-1", "not a shape"),
        ("OutShape", ",".join("1" * 33), "limit of 32"),
        ("InShape", "16,64", "1 of the 2 items"),
        ("InNum", "1025", "limit of 1024"),
        ("InDType", "float16;float17", "unknown dtype"),
        ("OpName", "__import__('x')", "not an operator's name"),
        ("OpParam", "{\u201ca\u201d: 1}", "curly quotes"),
        ("OpParam", "[1]", "not a JSON object"),
        pytest.param("OpParam", '{"a":' + "[" * 50_000, "limit of 32", id="nesting"),
        ("SocVersion", "Ascend9", "unknown SoC"),
        ("ExpectedError", "X:ERROR_INVALID_PARAM", "neither"),
        ("InTensorFile", "absent.bin;", "absent.bin: No such file"),
    ],
)
def test_a_bad_cell_is_named_with_its_cause(column, cell, words):
    with pytest.raises(BadCell, match=f"^{column}: .*{words}"):
        to_case(ADD | {column: cell})


def test_lists_of_a_stage_that_the_row_never_reaches_may_be_unfinished():
    case = to_case(ADD | {"InShape": "16", "ExpectedError": "C:ERROR_INVALID_PARAM"})
    assert case.warnings[0].startswith("InShape")


@settings(max_examples=600)
@given(st.dictionaries(st.sampled_from(COLUMNS), CELLS, max_size=2))
def test_any_cells_give_a_case_that_can_be_stored_or_a_bad_cell(cells):
    with suppress(BadCell):
        case = to_case(ADD | cells)
        assert min(case.ranks - 1, case.elements) >= 0
        definition = json.loads(json.dumps(case.definition()))
        restored = FORMATS[case.format].restore(definition, case.source, case.line, Path)
        assert restored.case_id == pickle.loads(pickle.dumps(case)).case_id
