import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.files import atomic
from farm.files.escaping import file_name, for_spreadsheet, printable


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half():
        with atomic.replacing(path) as draft:
            draft.write_text("half")
            raise OSError("the disk is full")

    path = tmp_path / "a.txt"
    atomic.write_text(path, "old")
    with pytest.raises(OSError, match="full"):
        write_half()
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


@given(st.text() | st.sampled_from(["..", "../x", "/x", "-rf", "a" * 300]))
def test_any_text_gives_one_plain_file_name(tmp_path, text):
    path = tmp_path / file_name(text)
    path.touch()
    assert path.resolve().parent == tmp_path.resolve()
    assert path.name[0] not in ".-"


def test_names_that_differ_stay_apart():
    assert len({file_name(text) for text in ("a/b", "a_b", "a b", "加", "减")}) == 5


def test_formulas_and_control_characters_are_made_inert():
    assert list(map(for_spreadsheet, ["=1+1", " @x", "a=b", -1])) == ["'=1+1", "' @x", "a=b", -1]
    assert printable("a\x1b[2J\n") == "a\\x1b[2J\n"
