"""An ATK file: one case for every item of its array, readable or not."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from farm import limits
from farm.cases import identity
from farm.cases.model import Case, CaseFile, InvalidCase, Kind, Source
from farm.errors import BadCell, FarmError, shown
from farm.files.text import read_bytes, read_text
from farm.formats.atk.case import FUNCTION, AtkCase
from farm.formats.atk.options import AtkOptions
from farm.formats.atk.parsing import api_name, parse_case
from farm.settings import Settings

_SNIFFED_BYTES = 1 << 16
_START = re.compile(rb"([\s\xef\xbb\xbf\xfe\xff]|(//|/\*|#|```).*\n)*\[")
"""A file with comments above its array is claimed too, so that it is refused and not ignored."""
_KEYS = (b'"inputs"', b'"standard"', b'"aclnn_name"', b'"range_values"')
_BLANK = re.compile(r"\s*")


def is_atk(path: Path) -> bool:
    """Whether the file starts as an array of ATK's cases does, or nests too deeply to tell."""
    try:
        with path.open("rb") as file:
            head = file.read(_SNIFFED_BYTES).replace(b"\0", b"")  # UTF-16 has zero bytes.
    except OSError as error:
        raise FarmError(f"{path}: {error.strerror}") from error
    is_deep = b"[" * limits.NESTING in head
    return bool(_START.match(head)) and (is_deep or sum(key in head for key in _KEYS) >= 2)


def read_cases(path: Path, source: Source, settings: Settings) -> list[Case]:
    reader = _AtkReader(path, source, settings)
    return [reader.case(given, line, place) for place, (given, line) in enumerate(_items(path))]


def _items(path: Path) -> Iterator[tuple[Any, int]]:
    """Yields each item of the array with the line on which it starts."""
    text = read_text(path, limits.JSON_BYTES)
    # Strict JSON can hold no infinity, so these become the texts that ATK's own files use.
    decoder = json.JSONDecoder(parse_constant=lambda name: str(float(name)), parse_float=_float)
    too_deep = FarmError(f"{path}: nested more deeply than the limit of {limits.NESTING} levels")
    try:
        items = decoder.decode(text)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno}: {error.msg}"
        raise FarmError(f"{path}:{error.lineno}: {problem}") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise FarmError(f"{path}: holds a number with too many digits") from None
    if _depth(items) > limits.NESTING:
        raise too_deep
    position, line, counted = text.index("["), 1, 0
    for item in items:
        start = _after_blanks(text, position + 1)
        line, counted = line + text.count("\n", counted, start), start
        yield item, line
        position = _after_blanks(text, decoder.raw_decode(text, start)[1])


def _after_blanks(text: str, position: int) -> int:
    match = _BLANK.match(text, position)
    assert match
    return match.end()


def _float(text: str) -> float | str:
    return value if math.isfinite(value := float(text)) else str(value)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, list | dict)]:
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return depth


class _Script(NamedTuple):
    file: CaseFile
    code: bytes

    @classmethod
    def read(cls, path: Path) -> "_Script":
        try:
            code = read_bytes(path, limits.JOB_BYTES)
        except FarmError as error:
            raise BadCell("api_type", f"an executor cannot be read: {error}") from error
        return cls(CaseFile.of(path.name, path), code)


class _AtkReader:
    def __init__(self, path: Path, source: Source, settings: Settings) -> None:
        self._path, self._source = path, source
        self._kind = Kind.PERF if settings.perf else Kind.FUNC
        self._with_executors = AtkOptions.of(settings).atk_executors
        self._parts: Counter[str] = Counter()

    def case(self, given: Any, line: int, place: int) -> Case:
        case: Case
        try:
            if not isinstance(given, dict):
                raise BadCell("the case", f"{shown(given)} is not an object")
            case = self._with_executor(
                parse_case(given, self._source, line, kind=self._kind), given.get("farm_executor")
            )
        except BadCell as error:
            case = self._invalid(given if isinstance(given, dict) else {}, line, place, error)
        self._parts[case.part] += 1
        uses = self._parts[case.part]
        return case if uses == 1 else replace(case, part=f"{case.part}.{uses}")

    def _invalid(self, given: dict[str, Any], line: int, place: int, error: BadCell) -> Case:
        op, number = "", given.get("id")
        with suppress(ValueError):
            op = api_name(given.get("aclnn_name"))
        has_id = isinstance(number, int) and abs(number) < 1 << 63
        part = str(number) if has_id else f"item{place + 1}"
        return InvalidCase(
            source=self._source,
            line=line,
            part=part,
            case_id=identity.case_id("invalid", {**given, "id": None}),
            name=f"{op or 'case'}_{part}",
            op=op,
            problem=f"id {number}: {error}" if has_id else f"item {place + 1}: {error}",
            cells={shown(key).strip("'"): json.dumps(value)[:1000] for key, value in given.items()},
        )

    def _with_executor(self, case: AtkCase, stated: object) -> AtkCase:
        """Attaches the file that registers the case's reference, so that it travels to nodes."""
        if not self._with_executors or case.api_type == FUNCTION:
            return case
        candidates = self._beside
        if isinstance(stated, str) and stated.isprintable():
            candidates = [_Script.read(self._path.parent / stated)]
        candidates = [each for each in candidates if b"register" in each.code]
        own_names = (f"executor_{case.op}.py", f"executor_{self._path.stem.partition('_')[2]}.py")
        quoted = [f"{quote}{case.api_type}{quote}".encode() for quote in "'\""]

        def fit(script: _Script) -> tuple[bool, bool, bool]:
            name = script.file.name
            return any(q in script.code for q in quoted), name in own_names, name.startswith("exec")

        best = max(candidates, key=fit, default=None)
        return replace(case, files=(best.file,)) if best and any(fit(best)) else case

    @cached_property
    def _beside(self) -> list[_Script]:
        """An unreadable file is passed over, unless its name says that it is an executor."""
        scripts = []
        for path in sorted(self._path.parent.glob("[!.]*.py")):
            with nullcontext() if path.name.startswith("exec") else suppress(BadCell):
                scripts.append(_Script.read(path))
        return scripts
