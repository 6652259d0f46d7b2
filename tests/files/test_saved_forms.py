"""However a case file was saved, it lists the same ids and names."""

import pytest

from farm.formats.atb.case import COLUMNS
from farm.formats.loading import load
from tests.support import rows as atb
from tests.support import ttk
from tests.support.saving import WAYS, save

ATB = [
    atb.add_row("加法", CaseNum="1", DataGenRange="-1,1;0,1e-3", SocVersion="Ascend910B,Ascend950"),
    atb.row("Softmax", {"axes": [-1, 0]}, "4096", CaseName="softmax, 1-d", CaseNum="2"),
    atb.add_row("refused", CaseNum="3", ExpectedError="I:ERROR_INVALID_TENSOR_DIM"),
]
TTK = [
    ttk.e2e("torch.add", testcase_name="加法", attributes="{'alpha': 2}", is_enabled="True"),
    ttk.e2e("torch.cat", "(((2,3),(4,3)),)", testcase_name="cat, two", absolute_precision="0"),
    ttk.e2e("aclnnAbs", testcase_name="abs", output_tensor_indexes="1"),
]
TABLES = {
    "atb": (ATB, COLUMNS, atb.to_case),
    "ttk": (TTK, [*{column: None for row in TTK for column in row}, "remark"], ttk.to_case),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("table", TABLES)
def test_the_same_ids_and_names(table, way, tmp_path):
    rows, columns, to_case = TABLES[table]
    cells = [[row.get(column, "") for column in columns] for row in rows]
    cases = load([save([list(columns), *cells], way, tmp_path)]).cases
    assert [(c.case_id, c.name, c.warnings) for c in cases] == [
        (c.case_id, c.name, ()) for c in map(to_case, rows)
    ]
