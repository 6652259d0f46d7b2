from datetime import datetime

import pytest

from farm.errors import FarmError
from farm.sweep.deadline import parse

NOW = datetime(2030, 1, 1, 22)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("90", "2030-01-01 22:01:30"),
        ("1h30m", "2030-01-01 23:30"),
        ("1.5H", "2030-01-01 23:30"),
        ("23:00", "2030-01-01 23:00"),
        ("6:30", "2030-01-02 06:30"),
        ("2030-01-02T06:30", "2030-01-02 06:30"),
    ],
)
def test_spellings(text, expected):
    assert parse(text, NOW) == datetime.fromisoformat(expected)


@pytest.mark.parametrize("text", ["", "soon", "25:00", "-5", "0", "2020-01-01T00:00Z"])
def test_refusals(text):
    with pytest.raises(FarmError, match="deadline"):
        parse(text, NOW)
