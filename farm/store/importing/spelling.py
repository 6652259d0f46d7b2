"""Numbers, times and SoCs as people and spreadsheets write them. A bad one is a ValueError."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from dateutil import parser

from farm.errors import FarmError
from farm.socs import Soc

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")

_NOT_MEASURED = re.compile(r"|-+|–|—|[+-]?nan|#?n/?a|null|none|#num!|#div/0!")  # noqa: RUF001
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)({re.escape(mark)}\d*)?(e[+-]?\d+)?"
    )
    for mark, other in (DECIMAL_MARKS, DECIMAL_MARKS[::-1])
}
_USUAL = re.compile(r"\d{1,15}(\.\d*)?")
"""Millions of cells look like this, so they are read by a quicker path."""
_MICROSECONDS = {"": 1, "ns": 1e-3, "us": 1, "μs": 1, "ms": 1e3, "s": 1e6}
_UNIT = re.compile(r"(.*?)\s*((?<=[\d\s])[numμ]?s|)", re.DOTALL)

_SHORT_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d?)(?!\d)")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " ", "时": ":", "分": ":", "秒": ""})
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=timezone.utc)


def number(text: str, mark: str = ".") -> float | None:
    """Returns None for whatever says that nothing was measured. `mark` is the decimal mark."""
    text = _folded(text)
    if _NOT_MEASURED.fullmatch(text):
        return None
    if text.lstrip("+") in ("inf", "infinity"):
        return math.inf
    if _NUMBER[mark].fullmatch(text):
        with suppress(ValueError):
            return float(re.sub(rf"[^\d{mark}e+-]", "", text).replace(mark, "."))
    raise ValueError("is not a number")


def microseconds(text: str, mark: str = ".") -> float | None:
    """A time of zero or infinity means that nothing was measured."""
    if mark == "." and _USUAL.fullmatch(text):
        return float(text) or None
    match = _UNIT.fullmatch(_folded(text))
    assert match
    value = number(match[1], mark)
    if value is not None and value < 0:
        raise ValueError("is negative; leave the cell empty if nothing was measured")
    return value * _MICROSECONDS[match[2]] if value and value < 1e300 else None


def moment(text: str, order: str | None = None) -> datetime:
    """Returns the time in UTC, which is also the zone of a time that names none.

    `order` is that of a date such as 01/02/2025.
    """
    text = unicodedata.normalize("NFKC", text).strip()
    try:
        found = _counted(text) or _spelled(text, order)
    except (OverflowError, parser.ParserError) as error:
        raise ValueError("is not a date and time") from error
    if not 1990 <= found.year < 2200:
        raise ValueError(f"reads as the year {found.year}")
    return found.astimezone(timezone.utc) if found.tzinfo else found.replace(tzinfo=timezone.utc)


def _counted(text: str) -> datetime | None:
    """Reads a Unix time in seconds or milliseconds, or a spreadsheet's count of days."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"1\d{9}(\.\d+)?|1\d{12}", text):
        return datetime.fromtimestamp(
            float(text) / (1e3 if float(text) > 1e12 else 1), timezone.utc
        )
    return None


def _spelled(text: str, order: str | None) -> datetime:
    text = re.sub(r":(?=\s|$)", "", text.translate(_CHINESE))
    text = re.sub(
        r"([上下])午\s*([\d:]+)", lambda m: f" {m[2]} {'AM' if m[1] == '上' else 'PM'}", text
    )
    # dateutil reads UTC+8 as POSIX does, with the sign turned round.
    text = re.sub(r"(UTC|GMT)(?=[+-])", "", text)
    if short := _SHORT_DATE.match(text):
        text = _year_first(short, order) + text[short.end() :]
    # dateutil takes whatever part is missing from `default`, and would try day for month.
    one, other = (
        parser.parse(text, default=datetime(year, year % 10, year % 10), tzinfos=_zone)
        for year in (2001, 2003)
    )
    if one != other:
        raise ValueError("lacks its year, month or day")
    if (iso := re.match(r"\d{4}\D(\d\d?)\D", text)) and int(iso[1]) != one.month:
        raise ValueError("is not a date and time")
    return one


def _year_first(short: re.Match[str], order: str | None) -> str:
    first, separator, second, third = short.groups()
    if separator == "." and len(third) == 4:
        order = "dmy"
    if order is None:
        raise ValueError("does not say which is the day; write it as 2025-01-31")
    parts = dict(zip(order, (first, second, third), strict=True))
    if len(parts["y"]) == 1 or len(parts["d"]) == 4:
        raise ValueError("is not a date and time")
    return f"{parts['y'].rjust(3, '0').rjust(4, '2')}-{parts['m']}-{parts['d']}"


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if offset is None and name:
        raise ValueError(f"names the zone {name}, which has several meanings; write it as +08:00")
    return None if offset is None else timezone(timedelta(seconds=offset))


class Hardware(NamedTuple):
    soc: str
    chip: str | None = None


def hardware(text: str) -> Hardware:
    """Reads a family or a chip of it. Hardware that is not Ascend's keeps its name."""
    name = re.sub(r"(?i)^(ascend)?[\s_-]*(?=\d)", "Ascend", required(text))
    with suppress(FarmError):
        return Hardware(Soc.named(name).value)
    with suppress(FarmError):
        return Hardware(Soc.of_chip(name).value, name)
    return Hardware(text.lower() if text.lower() in ("cpu", "cuda") else text)


def required(text: str) -> str:
    if not text:
        raise ValueError("is empty")
    return text


def _folded(text: str) -> str:
    """Full-width digits, odd blanks and the two kinds of µ become the usual ones."""
    return unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-").replace("\u2019", "'")
