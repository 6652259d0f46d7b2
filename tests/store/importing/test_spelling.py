from contextlib import suppress
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.store.importing import spelling

MOMENTS = st.datetimes(datetime(2002, 1, 1), datetime(2033, 1, 1)).map(
    lambda at: at.replace(microsecond=0, fold=0, tzinfo=timezone.utc)
)
FORMS = [
    ("%Y-%m-%dT%H:%M:%SZ", None),
    ("%Y-%m-%d %H:%M:%S.000+00:00", None),
    ("%Y/%-m/%-d %-H:%M:%S", None),
    ("%Y%m%dT%H%M%S", None),
    ("%Y%m%d%H%M%S", None),
    ("%Y年%-m月%-d日 %H时%M分%S秒", None),
    ("%d.%m.%Y %H:%M:%S", None),
    ("%a, %d %b %Y %H:%M:%S GMT", None),
    ("%B %-d, %Y %I:%M:%S %p", None),
    ("%d/%m/%Y %H:%M:%S", "dmy"),
    ("%-m/%-d/%y %I:%M:%S %p", "mdy"),
    ("%y-%m-%d %H:%M:%S", "ymd"),
]


@given(MOMENTS)
def test_any_time_in_any_usual_spelling(at):
    for form, order in FORMS:
        assert spelling.moment(at.strftime(form), order) == at, form
    days = (at - datetime(1899, 12, 30, tzinfo=timezone.utc)).total_seconds() / 86400
    for counted in (f"{at.timestamp():.0f}", f"{at.timestamp() * 1000:.0f}", f"{days:.8f}"):
        assert spelling.moment(counted) == at


@pytest.mark.parametrize(
    "text",
    ["2025-03-01T22:00+08:00", "2025-03-01 22:00 UTC+8", "2025/3/1 下午2:00", "1-Mar-25 14:00"],
)
def test_zones_and_afternoons(text):
    assert spelling.moment(text) == datetime(2025, 3, 1, 14, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "soon",
        "7",
        "02:00",
        "2025-03",
        "2025-13-01",
        "2025-02-30",
        "1/2/2025",
        "2025-3-1 2:00 CST",
    ],
)
def test_a_time_that_would_take_a_guess_is_refused(text):
    with pytest.raises(ValueError, match=r"date|day|zone"):
        spelling.moment(text)


@given(st.integers(1, 10**12).map(lambda n: n / 100))
def test_any_number_in_any_usual_spelling(value):
    grouped = f"{value:,.2f}"
    for text in (repr(value), f"{value:.14E}", grouped, grouped.replace(",", "'"), f"+{value} µs"):
        assert spelling.microseconds(text) == value
    for separator in (".", " ", "\u00a0", "\u202f", ""):
        text = grouped.translate({ord(","): separator, ord("."): ","})
        assert spelling.microseconds(text, ",") == value


@pytest.mark.parametrize("text", ["", "0", "NaN", "inf", "N/A", "#N/A", "null", "-", "----"])
def test_what_was_not_measured(text):
    assert spelling.microseconds(text) is None


@pytest.mark.parametrize(
    "text", ["fast", "1.2.3", "1,23.4", "1_000", "12%", "e5", ".", "-3", "0x10"]
)
def test_what_is_no_latency(text):
    with pytest.raises(ValueError, match=r"not a number|negative"):
        spelling.microseconds(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("910b", ("Ascend910B", None)),
        ("Ascend 950", ("Ascend950", None)),
        ("910B3", ("Ascend910B", "Ascend910B3")),
        ("CPU", ("cpu", None)),
        ("A100", ("A100", None)),
    ],
)
def test_hardware(text, expected):
    assert spelling.hardware(text) == expected


@given(st.text() | st.text("0123456789-+/.,: TZe年月"), st.sampled_from(spelling.DATE_ORDERS))
def test_any_text_is_read_or_refused(text, order):
    with suppress(ValueError):
        assert spelling.moment(text, order).tzinfo is timezone.utc
    with suppress(ValueError):
        assert (spelling.microseconds(text) or 1) > 0
