import json
import pickle
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import BadCell
from farm.formats.base import FORMATS
from farm.formats.ttk import columns
from farm.formats.ttk.case import View, as_perf
from farm.socs import Soc
from tests.support.ttk import e2e, kernel, to_case

ADD = e2e("torch.add", attributes="{'alpha': 2}")
CELLS = st.recursive(
    st.sampled_from(
        [None, 0, 1, -1, 3, 2.5, 10**30, 1j, True, "fp16", "ND", "", "\0", {}, {"a": 1}]
    )
    | st.floats(),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=8,
).map(repr) | st.text(max_size=8)


def test_case_ids_are_pinned():
    """Stored history depends on these."""
    rows = [ADD, e2e("aclnnAbs", output_tensor_indexes="(-1,)"), kernel(attributes="{'a': nan}")]
    ids = [to_case(row).case_id for row in rows] + [as_perf(to_case(ADD)).case_id]
    assert ids == ["7794fe0a54964a43", "a4e5d5dc03110feb", "2478f16da2ecc8c4", "03cc77441786108d"]


@pytest.mark.parametrize(
    "cells",
    [
        {"testcase_name": "other", "remark": "x", "priority": "3", "soc_series": "('Ascend950',)"},
        {"tensor_view_shapes": "[[4, 8], [2*2, 8.0]]"},
        {"tensor_dtypes": "('fp32', 'float')"},
        {"tensor_dtypes": "F32"},
        {"tensor_dtypes": "float32'"},
        {"tensor_formats": "('ND', 2)", "input_data_ranges": "((None, None), (-2.0, 2))"},
        {"tensor_view_strides": "((8,1),None)", "tensor_view_offsets": "0"},
        {"attributes": "{'alpha': 1}", "attributes2": '{"alpha": 2.0}'},
        {"absolute_precision": "1.00E-08", "is_enabled": "TRUE"},
    ],
)
def test_spelling_and_labels_leave_the_id_alone(cells):
    assert to_case(ADD | cells).case_id == to_case(ADD).case_id


def test_what_is_computed_changes_the_id():
    changes = [
        {},
        {"api_name": "torch.sub"},
        {"tensor_dtypes": "half"},
        {"tensor_view_shapes": "(((4,8),(4,8)),)"},
        {"tensor_view_strides": "(1,4)"},
        {"tensor_formats": "FRACTAL_NZ"},
        {"input_data_ranges": "(-2,2,0)"},
        {"input_data_ranges": "(-2,2,-0)"},
        {"attributes": "{'alpha': 3}"},
        {"output_tensor_indexes": "1"},
        {"inplace_input_indexes": "1"},
    ]
    assert len({to_case(ADD | cells).case_id for cells in changes}) == len(changes)


def test_columns_spread_over_slots():
    case = to_case(
        e2e(
            "torch.f",
            "(((3,3),(3,2)),None,(),(0,4))",
            "(('half','bf16'),None,'long','u8')",
            input_data_ranges="((1,),None,(5,None,9))",
        )
    )
    assert [(slot.is_list, slot.absent) for slot in case.slots[:2]] == [
        (True, False),
        (False, True),
    ]
    assert [(each.dtype, each.shape, each.values) for each in case.inputs] == [
        ("float16", (3, 3), (1, 1)),
        ("bfloat16", (3, 2), (1, 1)),
        ("int64", (), (2, 5, 9)),
        ("uint8", (0, 4), (-2, 2)),
    ]


def test_a_view():
    cells = {
        "tensor_storage_shapes": "(3,6)",
        "tensor_view_strides": "(4,1)",
        "tensor_view_offsets": "5",
    }
    assert to_case(e2e("torch.abs", "(2,3)", **cells)).inputs[0].view == View((3, 6), (4, 1), 5)


def test_soc_series_allows_and_excludes():
    assert to_case(ADD | {"soc_series": "('Ascend910B3','Ascend950')"}).socs == {
        Soc.ASCEND_910B,
        Soc.ASCEND_950,
    }
    assert to_case(ADD | {"soc_series": "('-Ascend310P',)"}).socs == set(Soc) - {Soc.ASCEND_310P}


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("api_name", "torch.add()", "not an operator's name"),
        ("tensor_view_shapes", "-512128", "spreadsheet"),
        ("tensor_view_shapes", "((4,-8),)", "negative"),
        ("tensor_view_shapes", "((2**40,2**40),)", "too many elements"),
        ("tensor_view_shapes", "((1,)*33,)", "limit"),
        ("tensor_view_shapes", "((1,),)*1025", "limit"),
        ("tensor_dtypes", "", "gives no dtype"),
        ("tensor_dtypes", "float17", "not a dtype"),
        ("tensor_dtypes", "('f16','f16','f16')", "3 entries for 2 slots"),
        ("tensor_view_strides", "(1,)", "does not fit"),
        ("tensor_storage_shapes", "(31,)", "past the end"),
        ("output_tensor_indexes", "(-1,)", "not one of the row's 2 slots"),
        ("input_data_ranges", "(('a','b'),)", "not a range"),
        ("precision_tolerances", "((-1,0),)", "not a tolerance"),
        ("attributes", "{\u2018dim\u2019: 0}", "cannot be read"),
        ("attributes", "(1,2)", "not a dict"),
        ("is_enabled", "2", "neither"),
        ("manual_input_binaries", "absent.bin", "no such file"),
    ],
)
def test_a_bad_cell_is_named_with_its_cause(column, cell, words):
    with pytest.raises(BadCell, match=f"^{column}: .*{words}"):
        to_case(ADD | {column: cell})


def test_a_disabled_row_may_be_broken():
    case = to_case(ADD | {"is_enabled": "False", "tensor_dtypes": "("})
    assert (case.enabled, len(case.warnings)) == (False, 1)


@settings(max_examples=500)
@given(
    st.sampled_from([ADD, kernel()]),
    st.dictionaries(st.sampled_from(columns.ALL), CELLS, max_size=2),
)
def test_any_cells_give_a_case_that_can_be_stored_or_a_bad_cell(row, cells):
    with suppress(BadCell):
        case = as_perf(to_case(row | cells))
        json.dumps([case.params, case.shapes, case.elements], allow_nan=False)
        definition = json.loads(json.dumps(case.definition()))
        restored = FORMATS[case.format].restore(definition, case.source, case.line, Path)
        assert (restored.case_id, restored.mode) == (case.case_id, case.mode)
        assert pickle.loads(pickle.dumps(case)) == case
