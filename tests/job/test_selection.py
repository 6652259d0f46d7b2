import json

import pytest

from tests.support.command import invoke
from tests.support.rows import add_row, row, write_rows

ROWS = [
    add_row("small", TestLevel="Level0"),
    add_row("large,wide", TestType="Performance", SocVersion="Ascend950"),
    row("Softmax", {"axes": [-1]}, "4,4", SocVersion="Ascend910B;Ascend310P", TestLevel="Level1"),
]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["small", "large,wide", "Softmax"]),
        (["-t", "small,Softmax"], ["small", "Softmax"]),
        (["-t", "large,wide"], ["large,wide"]),
        (["-t", "*ma*"], ["small", "Softmax"]),
        (["--op", "softmax"], ["Softmax"]),
        (["--exclude-op", "SoftmaxOperation", "--kind", "func"], ["small"]),
        (["--soc", "950"], ["small", "large,wide"]),
        (["--rows", "2:3"], ["large,wide", "Softmax"]),
        (["--level", "Level0"], ["small", "large,wide"]),
    ],
)
def test_list_shows_the_rows_chosen(tmp_path, flags, names):
    listed = invoke("list", write_rows(tmp_path / "rows.csv", ROWS), *flags, "--format", "json")
    assert [record["case_name"] for record in json.loads(listed.stdout)] == names
