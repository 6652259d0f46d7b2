import io
import zipfile
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from farm import limits
from farm.errors import FarmError
from farm.files import workbook as workbooks
from farm.files.table import NoHeader, read_table
from tests.support.saving import text, workbook

HEADER = ["a", "b", "c"]


@pytest.fixture
def read(tmp_path):
    def lines_and_cells(data, name="t.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        table = read_table(tmp_path / name, lambda keys: {"a", "b"} <= keys, "a and b")
        return [(record.line, *record.cells) for record in table.records]

    return lines_and_cells


def repacked(data, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return out.getvalue()


@given(
    st.lists(st.lists(st.text("xy ,;|\t\"'中\\"), min_size=3, max_size=3)), st.sampled_from("|,;\t")
)
def test_what_a_csv_writer_wrote_reads_back(read, rows, delimiter):
    due = [tuple(cell.strip() for cell in row) for row in rows]
    assert [r[1:] for r in read(text([HEADER, *rows], delimiter))] == [r for r in due if any(r)]


@given(
    st.binary() | st.text('ab,|"\n\r# ').map(lambda tail: f"a,b,c\n{tail}".encode()),
    st.sampled_from(["t.csv", "t.xlsx"]),
)
def test_any_bytes_give_records_or_a_message(read, data, name):
    with suppress(FarmError):
        lines = [record[0] for record in read(data, name)]
        assert lines == sorted(set(lines))


@pytest.mark.parametrize("column", range(3))
def test_a_cell_may_hold_line_breaks(read, column):
    row = ["1", "2", "3"]
    row[column] = "one\n\ntwo, three"
    assert read(text([HEADER, row, "456"])) == [(2, *row), (5, *"456")]


@pytest.mark.parametrize("stray", ['"1,2,3', '1,"2,3', '1,2,"3'])
@pytest.mark.parametrize("below", ["4,5,6", '4,"5,5",6', '4,5,6\n4,5,6"'])
def test_a_stray_quote_swallows_no_row(read, stray, below):
    data = f"a,b,c\n{stray}\n{below}\n7,8,9"
    assert len(read(data)) == data.count("\n")


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "#DIV/0!", "#NAME?", "#####"])
def test_a_spreadsheets_error_is_no_comment(read, cell):
    assert read(f"a,b,c\n{cell},2,3\n#4,5,6") == [(2, cell, "2", "3")]


@pytest.mark.parametrize("name", ["加", "加法", "矩阵乘", "算子测试用例"])
def test_a_short_gbk_name(read, name):
    assert read(f"a,b,c\n1,{name},3".encode("gbk")) == [(2, "1", name, "3")]


@given(st.text("abé ëôâçüßñЖ用例", min_size=1).map(str.strip).filter(bool))
@example("Neë Bôtâ-Tuçtônü")
def test_utf_8_is_never_taken_for_gbk(read, name):
    assert read(f"a,b,c\n1,{name},3".encode()) == [(2, "1", name, "3")]


@pytest.mark.parametrize(
    ("data", "name", "words"),
    [
        (b"", "t.csv", "no header found; expected a and b"),
        (b"x,y\n1,2", "t.csv", "no header"),
        (bytes(range(256)), "t.csv", "not text"),
        (b"a,b,A\n", "t.csv", "t.csv:1: the header has the column a twice"),
        (b"a,b,c\n", "t.xlsx", "not a readable workbook"),
    ],
)
def test_what_is_no_table_is_refused(read, data, name, words):
    with pytest.raises(FarmError, match=words) as caught:
        read(data, name)
    assert isinstance(caught.value, NoHeader) == ("no header" in words)


def test_a_missing_or_oversized_file_is_refused_unread(tmp_path):
    path = tmp_path / "t.csv"
    with pytest.raises(FarmError, match="No such file"):
        read_table(path, bool, "")
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(FarmError, match="limit of 256 MiB"):
        read_table(path, bool, "")


def test_a_workbook_that_understates_its_size_loses_no_row(read):
    data = workbook([HEADER, "123", "4"])
    wrong = repacked(data, lambda part: part.replace(b'ref="A1:C3"', b'ref="A1:A1"'))
    assert wrong != repacked(data, lambda part: part)
    assert read(wrong, "t.xlsx") == [(2, *"123"), (3, "4", "", "")]


def test_a_file_that_holds_one_table_refuses_a_second_sheet(read):
    with pytest.raises(FarmError, match="'Sheet1' holds a second table"):
        read(workbook([HEADER, "123"], [HEADER, "456"]), "t.xlsx")


def test_a_workbook_that_expands_past_the_limits_is_refused(read, monkeypatch):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in range(1, 50):
        book.active.cell(row, 16_000, "x" * 2000 + str(row))
    book.save(file)
    monkeypatch.setattr(workbooks, "_MOST_CELLS", 100_000)
    with pytest.raises(FarmError, match="limit of 100,000 cells"):
        read(file.getvalue(), "t.xlsx")
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    with pytest.raises(FarmError, match="unpacks to more"):
        read(file.getvalue(), "t.xlsx")
