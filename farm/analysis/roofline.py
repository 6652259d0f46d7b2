"""Timed cases against their limits."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from farm.outcome import Status

_STORED = (
    *("case_name", "op", "dtype", "shapes", "soc", "chip", "provider", "timing_method"),
    *("latency_us", "roofline_share", "bound", "bytes_moved", "flops", "disturbed", "case_id"),
)
COLUMNS = (*_STORED, "status")
"""The columns that `ranked` needs."""

_TIMED = (pc.field("status") == Status.PASSED.value) & (pc.field("latency_us") > 0)


@dataclass(frozen=True)
class CaseLimit:
    case_name: str
    op: str
    dtype: str | None
    shapes: str | None
    soc: str
    chip: str | None
    provider: str
    timing_method: str
    latency_us: float
    roofline_share: float
    bound: str
    bytes_moved: int
    flops: int | None
    disturbed: bool | None
    case_id: str
    limit_us: float
    lost_us: float
    """The latency less the limit. It is negative for a case that beat the peaks."""


def ranking(results: pa.Table) -> pa.Table:
    """Returns the passing cases that have a limit, with their `limit_us` and `lost_us`.

    The one that loses most time comes first. A disturbed timing says little of its kernel, so those
    come last.
    """
    cases = results.filter(_TIMED & pc.field("bound").is_valid())
    limits = pc.multiply(cases["latency_us"], cases["roofline_share"])
    cases = cases.append_column("limit_us", limits)
    cases = cases.append_column("lost_us", pc.subtract(cases["latency_us"], limits))
    keys = {
        "disturbed": cases["disturbed"].fill_null(False),
        "saved": pc.negate(cases["lost_us"]),
        "name": cases["case_name"],
    }
    return cases.take(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]))


def ranked(results: pa.Table) -> list[CaseLimit]:
    rows = ranking(results).select(list(CaseLimit.__dataclass_fields__)).to_pylist()
    return [CaseLimit(**row) for row in rows]


def count_unranked(results: pa.Table) -> int:
    """Counts the timed cases that have no limit, or whose output was not found to be right."""
    timed = results.filter(pc.field("latency_us") > 0)
    return len(timed) - len(timed.filter(_TIMED & pc.field("bound").is_valid()))
