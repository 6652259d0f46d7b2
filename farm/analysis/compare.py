"""Two SoCs side by side, on the latest result of each case."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import geometric_mean

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.latest import WAS_TESTED
from farm.analysis.naming import is_soc
from farm.analysis.per_case import per_case
from farm.errors import FarmError
from farm.outcome import Status
from farm.socs import Soc
from farm.store.schema import Record

_SUFFIX = re.compile(
    rf"[ _-]?(ascend)?({'|'.join(soc.removeprefix('Ascend') for soc in Soc)})$", re.IGNORECASE
)


@dataclass(frozen=True)
class CasePair:
    case_name: str
    right_case_name: str
    op: str
    dtype: str | None
    provider: str
    case_id: str
    right_case_id: str
    paired_by: str
    """`case_id` or `name`."""
    left_status: str
    right_status: str
    left_latency_us: float | None
    right_latency_us: float | None
    speedup: float | None
    """Left over right, where both passed and were timed by one method."""
    timings_unlike: bool
    """Both passed and one was timed, and yet there is no speedup."""
    left_error_ratio: float | None
    right_error_ratio: float | None
    error_difference: float | None
    """Right less left, where both were measured alike."""
    left_roofline_share: float | None
    right_roofline_share: float | None
    share_ratio: float | None
    """Right over left, where there is a speedup. Under 1, the right is further from its limit."""


@dataclass(frozen=True)
class Mean:
    name: str
    pairs: int
    """Those that have a speedup."""
    geomean_speedup: float


@dataclass(frozen=True)
class SocComparison:
    left: str
    right: str
    paired: int
    only_left: int
    only_right: int
    ambiguous: list[str]
    """Names that would pair in more than one way. They count as unpaired."""
    geomean_speedup: float | None
    untimed: int
    """Counts the pairs whose timings were disturbed, or were taken by different methods."""
    by_op: list[Mean]
    by_dtype: list[Mean]
    one_sided: list[CasePair]
    """Passing on one side only."""
    pairs: list[CasePair]
    geomean_share_ratio: float | None
    slower: int
    """Counts the pairs that are slower on the right, and have a `share_ratio`."""
    slower_in_share: int
    """Counts those of them that are also further from their limit on the right."""


def soc_among(results: pa.Table, typed: str) -> str:
    """Returns the SoC that a user means, among those on which something was tested."""
    socs = sorted(results.filter(WAS_TESTED)["soc"].unique().to_pylist())
    for soc in socs:
        if is_soc(soc, typed):
            return str(soc)
    others = ", ".join(socs) or "none"
    raise FarmError(f"nothing on this track ran on {typed} lately; its SoCs are {others}")


def compare(results: pa.Table, left: str, right: str) -> SocComparison:
    """Takes the latest results. A side is the hardware that ran, so a CPU stands in for no SoC."""
    lefts, rights = (
        per_case(results.filter(WAS_TESTED & (pc.field("soc") == soc)), ["case_id", "provider"])
        for soc in (left, right)
    )
    pairs = [_pair(row, rights[case], "case_id") for case, row in lefts.items() if case in rights]
    ambiguous = []
    for ones, others in _namesakes(
        [row for case, row in lefts.items() if case not in rights],
        [row for case, row in rights.items() if case not in lefts],
    ):
        if len(ones) == len(others) == 1:
            pairs.append(_pair(ones[0], others[0], "name"))
        else:
            ambiguous.append(ones[0]["case_name"])
    speedups = [pair.speedup for pair in pairs if pair.speedup]
    ratios = [pair.share_ratio for pair in pairs if pair.share_ratio]
    of_slower = [p.share_ratio for p in pairs if p.share_ratio and p.speedup and p.speedup < 1]
    return SocComparison(
        left,
        right,
        paired=len(pairs),
        only_left=len(lefts) - len(pairs),
        only_right=len(rights) - len(pairs),
        ambiguous=ambiguous,
        geomean_speedup=geometric_mean(speedups) if speedups else None,
        untimed=sum(pair.timings_unlike for pair in pairs),
        by_op=_means(pairs, "op"),
        by_dtype=_means(pairs, "dtype"),
        one_sided=[p for p in pairs if [p.left_status, p.right_status].count(Status.PASSED) == 1],
        pairs=pairs,
        geomean_share_ratio=geometric_mean(ratios) if ratios else None,
        slower=len(of_slower),
        slower_in_share=sum(ratio < 1 for ratio in of_slower),
    )


def _namesakes(*sides: Sequence[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """Rows of one operator and file whose names differ only by a SoC's suffix."""
    groups: dict[tuple[str, ...], tuple[list[Record], list[Record]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate(sides):
        for row in rows:
            file = PurePath(row["source_file"] or "").name
            stem = _SUFFIX.sub("", row["case_name"])
            groups[row["provider"], row["op"], file, stem][side].append(row)
    for ones, others in groups.values():
        if ones and others and len({row["case_name"] for row in ones + others}) > 1:
            yield ones, others


def _pair(left: Record, right: Record, paired_by: str) -> CasePair:
    def alike(measure: str, method: str) -> bool:
        return None not in (left[measure], right[measure]) and left[method] == right[method]

    timed, measured = alike("latency_us", "timing_method"), alike("error_ratio", "error_basis")
    shares = left["roofline_share"], right["roofline_share"]
    return CasePair(
        case_name=left["case_name"],
        right_case_name=right["case_name"],
        op=left["op"],
        dtype=left["dtype"],
        provider=left["provider"],
        case_id=left["case_id"],
        right_case_id=right["case_id"],
        paired_by=paired_by,
        left_status=left["status"],
        right_status=right["status"],
        left_latency_us=left["latency_us"],
        right_latency_us=right["latency_us"],
        speedup=left["latency_us"] / right["latency_us"] if timed else None,
        timings_unlike=not timed
        and left["status"] == right["status"] == Status.PASSED
        and bool(left["timing_method"] or right["timing_method"]),
        left_error_ratio=left["error_ratio"],
        right_error_ratio=right["error_ratio"],
        error_difference=right["error_ratio"] - left["error_ratio"] if measured else None,
        left_roofline_share=shares[0],
        right_roofline_share=shares[1],
        share_ratio=shares[1] / shares[0] if timed and all(shares) else None,
    )


def _means(pairs: Sequence[CasePair], by: str) -> list[Mean]:
    groups = defaultdict(list)
    for pair in pairs:
        if pair.speedup and (name := getattr(pair, by)):
            groups[name].append(pair.speedup)
    return [Mean(name, len(of), geometric_mean(of)) for name, of in sorted(groups.items())]
