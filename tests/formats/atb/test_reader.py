import io
from collections import Counter

import openpyxl
import pytest

from farm.cases.model import InvalidCase
from farm.errors import FarmError
from farm.formats.atb.case import COLUMNS
from farm.formats.loading import load
from farm.settings import Settings
from tests.support.rows import add_row, to_case

HEADER = "|".join(COLUMNS)
ADD = add_row(CaseNum="1", TestType="Function", SocVersion="Ascend910B")


def line(cells):
    return "|".join(cells.get(column, "") for column in COLUMNS)


def read(tmp_path, *lines, header=HEADER, **options):
    (tmp_path / "cases.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return load([tmp_path / "cases.csv"], Settings(**options)).cases


@pytest.mark.parametrize("test_type", ["", "Function", "Performance"])
def test_the_template_row_is_accepted_with_a_warning(tmp_path, test_type):
    row = ADD | {"TestType": test_type}
    (case,) = read(tmp_path, line(row).replace("|Ascend910B", "||Ascend910B"))
    assert (case.case_id, case.socs) == (to_case(row).case_id, {"Ascend910B"})
    assert case.warnings == ("the row has one blank field too many, which was dropped",)


def test_a_surplus_blank_with_two_readings_is_refused(tmp_path):
    """`Level0` could be the level or the model."""
    row = ADD | {"TestType": "", "FromModel": "Level0"}
    (case,) = read(tmp_path, line(row).replace("|Ascend910B", "||Ascend910B"))
    assert "22 fields and the header 21" in case.problem


def test_one_bad_row_spoils_no_other(tmp_path):
    bad = [line(ADD)[:-20], line(ADD | {"CaseName": "x" * 100_001}), line(ADD | {"InNum": "two"})]
    cases = read(tmp_path, line(ADD), *bad, line(ADD))
    assert [(case.line, getattr(case, "problem", "")) for case in cases] == [
        (2, ""),
        (3, "SocVersion: the row has 19 fields and the header 21"),
        (4, "CaseName: longer than the limit of 100000 characters"),
        (5, "InNum: 'two' is not a count"),
        (6, ""),
    ]
    assert len({case.row_id for case in cases}) == 5


def test_a_header_that_lacks_a_column_is_refused(tmp_path):
    with pytest.raises(FarmError, match="the header lacks InShape"):
        read(tmp_path, header=HEADER.replace("InShape", "Shape"))


def test_a_shape_that_a_workbook_holds_as_a_number_is_refused(tmp_path):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(COLUMNS)
    book.active.append([(ADD | {"InNum": 1, "InShape": 512128}).get(c) for c in COLUMNS])
    book.active.cell(2, COLUMNS.index("InShape") + 1).number_format = "#,##0"
    book.save(file)
    (tmp_path / "cases.xlsx").write_bytes(file.getvalue())
    (case,) = load([tmp_path]).cases
    assert case.problem.startswith("InShape: '512128.0' is not a shape: a spreadsheet")


def test_a_tensor_files_contents_count_in_the_id_but_not_its_name(tmp_path):
    header = b"$Version=1.0\nformat=2\ndtype=1\ndims=16,64\n$End=1\n"
    (tmp_path / "data").mkdir()
    for name, byte in (("a", b"\0"), ("b", b"\0"), ("c", b"\1")):
        (tmp_path / "data" / f"{name}.bin").write_bytes(header + byte * 2048)
    names = ("data/a.bin;", "data\\b.bin", "data/c.bin")
    lines = [line(ADD | {"InTensorFile": name}) for name in names]
    a, b, c, other = read(tmp_path, *lines, lines[0].replace("16,64;", "64,16;"))
    assert a.case_id == b.case_id != c.case_id
    assert "holds float16[16,64], but the row declares float16[64,16]" in other.problem
    assert read(tmp_path, lines[0], ignore_tensor_files=True)[0].case_id == to_case(ADD).case_id


def test_of_the_real_rows_only_the_malformed_are_invalid(real_data):
    cases = load([real_data / "atb" / "cases"], Settings(ignore_tensor_files=True)).cases
    invalid = Counter(
        c.source.label.rpartition("/")[2] for c in cases if isinstance(c, InvalidCase)
    )
    assert len(cases) == 27_409
    assert invalid == {
        "ElewiseOperation_Cast_Precision.csv": 65,
        "RepeatOperation_Support_Bf16_Precision.csv": 3,
        "AllToAllVOperation_Support_Atlas_Precision.csv": 2,
        "RopeOperation_TestCase.csv": 1,
        "TransposeOperation_TestCase.csv": 1,
        "linear.csv": 1,
    }
