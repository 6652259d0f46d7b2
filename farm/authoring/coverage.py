"""Which operators and dtypes the latest results cover on each SoC, and which they do not."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from farm.authoring import catalogue
from farm.outcome import TESTED, Status
from farm.reporting.wording import place
from farm.store.schema import Record

_KEY = ("op", "soc", "target_soc", "dtype")
COLUMNS = (*_KEY, "status", "judged_by", "expected_error", "kind")
"""What `coverage` reads of a result."""


@dataclass
class Coverage:
    op: str
    soc: str
    target_soc: str
    dtype: str
    """The dtype of the first input."""
    tested: int = 0
    """The positive rows on which a kernel ran and was compared with a golden."""
    passed: int = 0
    perf: int = 0
    untested: set[str] = field(default_factory=set)
    """What became of the other rows."""

    @property
    def gap(self) -> str | None:
        """Says why nothing is tested, if nothing is."""
        return None if self.tested else ", ".join(sorted(self.untested)) or "no case"

    def count(self, result: Record) -> None:
        if why := _why_untested(result):
            self.untested.add(why)
        else:
            self.tested += 1
            self.passed += result["status"] == Status.PASSED
            self.perf += result["kind"] == "perf"

    def record(self) -> Record:
        return {k: v for k, v in vars(self).items() if k != "untested"} | {"gap": self.gap}


def coverage(results: Iterable[Record]) -> list[Coverage]:
    """Has an entry for each dtype that has rows, or that an operator's rules allow on the SoC."""
    found: dict[tuple[str, ...], Coverage] = {}
    legal = cache(catalogue.legal_dtypes)
    for result in results:
        op, soc, target, dtype = (result[name] or "" for name in _KEY)
        key = op, soc, target, dtype
        # A dtype that the operator must refuse on this SoC is no gap.
        if op and (dtype in legal(target).get(op, [dtype]) or not _why_untested(result)):
            found.setdefault(key, Coverage(*key)).count(result)
    for soc, target in {key[1:3] for key in found}:
        for op, dtypes in legal(target).items():
            for dtype in dtypes:
                found.setdefault((op, soc, target, dtype), Coverage(op, soc, target, dtype))
    return [found[key] for key in sorted(found)]


def _why_untested(result: Record) -> str | None:
    if not (result["expected_error"] or "NO_ERROR").endswith("NO_ERROR"):
        return "negative"
    if result["status"] not in TESTED:
        return str(result["status"])
    return {"rules": "judged by rules", "itself": "self-checked"}.get(result["judged_by"])


def by_operator(entries: Iterable[Coverage]) -> dict[str, dict[str, dict[str, list[str]]]]:
    """Returns each operator's `covered` dtypes and its `gaps`, by SoC."""
    found: dict[str, dict[str, dict[str, list[str]]]] = {}
    for entry in entries:
        lists = found.setdefault(entry.op, {"covered": {}, "gaps": {}})
        for name, by_soc in lists.items():
            dtypes = by_soc.setdefault(place(entry), [])
            dtypes += [entry.dtype or "unknown"] * ((name == "gaps") == bool(entry.gap))
    return found
