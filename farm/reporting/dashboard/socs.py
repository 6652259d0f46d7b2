"""The 910B beside the 950."""

from dataclasses import dataclass

import pyarrow as pa

from farm.analysis.compare import CasePair, SocComparison, compare
from farm.analysis.history import STATUSES, Series
from farm.analysis.latest import WAS_TESTED
from farm.reporting.dashboard.past import Row
from farm.reporting.dashboard.rendering import packed_rows
from farm.socs import Soc
from farm.store.schema import Record

COMPARED = Soc.ASCEND_910B.value, Soc.ASCEND_950.value

_SIDE = ("run_id", "row_id", "case_id", "soc", "target_soc", "status")


@dataclass(frozen=True)
class Pairs:
    comparison: SocComparison
    results: dict[tuple[str, str, str], Record]
    """The worst result by SoC, provider and case id."""

    def sides(self, pair: CasePair) -> list[Record]:
        ids = pair.case_id, pair.right_case_id
        return [self.results[soc, pair.provider, i] for soc, i in zip(COMPARED, ids, strict=True)]

    def pack(self) -> dict[str, str]:
        one_sided = set(self.comparison.one_sided)
        rows = []
        for pair in sorted(self.comparison.pairs, key=lambda pair: pair.speedup or 0):
            left, right = self.sides(pair)
            row = left | {f"right_{name}": right[name] for name in _SIDE}
            row |= {name: getattr(pair, name) for name in ("left_latency_us", "right_latency_us")}
            rows.append(row | {"speedup": pair.speedup, "one_sided": pair in one_sided})
        return {"pairs": packed_rows(rows)}


def pair_socs(results: pa.Table) -> Pairs | None:
    """Returns None unless something was tested on each of the two."""
    tested = results.filter(WAS_TESTED)
    if not set(COMPARED) <= set(tested["soc"].unique().to_pylist()):
        return None
    columns = dict.fromkeys([*_SIDE, *Series._fields, *Row._fields, "case_name", "op"])
    rows = sorted(
        tested.select(list(columns)).to_pylist(), key=lambda r: STATUSES.index(r["status"])
    )
    by_case = {(row["soc"], row["provider"], row["case_id"]): row for row in rows}
    return Pairs(compare(results, *COMPARED), by_case)
