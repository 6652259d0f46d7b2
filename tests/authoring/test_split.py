from hypothesis import given
from hypothesis import strategies as st

from tests.support.command import invoke
from tests.support.rows import add_row, write_rows

HEADER = "CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape|TestType|ExpectedError|OutNum"
CALL = 'ElewiseOperation |"{""elewiseType"":  5}"|1|float16|nd| 4, 4 '
WRAPPED = CALL.replace(":  ", ":\n")
LINES = {
    "func": [f"加法  |{CALL}||NO_ERROR|reserved", "broken|row", f"# why\nb|{CALL}|||reserved"],
    "perf": [f"c|{CALL}| Performance |NO_ERROR|reserved", f"d|{WRAPPED}|Performance||reserved"],
}
ROWS = [(kind, line) for kind, lines in LINES.items() for line in lines]


@given(rows=st.permutations(ROWS), newline=st.sampled_from(["\n", "\r\n"]), ends=st.booleans())
def test_each_half_has_its_lines_byte_for_byte(tmp_path, rows, newline, ends):
    def saved(lines, end="\n"):
        return ("\n".join([HEADER, *lines]) + end).replace("\n", newline).encode()

    path = tmp_path / "neg_test.csv"
    path.write_bytes(saved([line for _, line in rows], "\n" * ends))
    assert invoke("split", path, "--force").exit_code == 0
    for half in LINES:
        due = saved([line for kind, line in rows if kind == half])
        assert (tmp_path / f"neg_{half}.csv").read_bytes() == due


def test_nothing_is_overwritten_unless_told(tmp_path):
    path = write_rows(tmp_path / "add.csv", [add_row(), add_row(TestType="Performance")])
    (tmp_path / "add_perf.csv").write_text("mine")
    assert invoke("split", path).exit_code == 2
    assert (tmp_path / "add_perf.csv").read_text() == "mine"
    assert not (tmp_path / "add_func.csv").exists()


def test_a_file_of_one_kind_has_one_half(tmp_path):
    path = write_rows(tmp_path / "add.csv", [add_row()])
    result = invoke("split", path, "-o", tmp_path / "halves")
    assert "no other half" in result.stderr
    assert [half.name for half in (tmp_path / "halves").iterdir()] == ["add_func.csv"]
