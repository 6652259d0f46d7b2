import csv
from unittest import mock

from farm.files.table import read_table


def test_blank_lines_are_never_parsed_and_still_count_as_lines(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\n" + "\n \r\n,\n" * 10_000 + "1,2\n", newline="")
    with mock.patch("csv.reader", wraps=csv.reader) as reader:
        [record] = read_table(path, lambda keys: keys == {"a", "b"}, "a and b").records
    assert (record.line, record.cells) == (30_002, ["1", "2"])
    assert reader.call_count < 10
