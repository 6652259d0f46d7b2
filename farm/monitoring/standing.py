"""Where a track stands: the latest result of each case, however its last sweeps ended.

A track may sweep each SoC, provider, kind and case format apart, so each has its own latest
complete sweep. A later sweep that is running, or died, replaces only the cases that it reached.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from farm.outcome import NOT_RUN, TESTED
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_results
from farm.store.runs import Run, State
from farm.store.schema import SCHEMA

log = logging.getLogger(__name__)

HORIZON = timedelta(days=30)
"""What a track last swept this long before its latest success, it no longer sweeps."""

_SCOPE = ("soc", "target_soc", "provider", "kind", "case_format")
_CASE = (*_SCOPE, "case_id")
WAS_TESTED = pc.field("status").isin([status.value for status in TESTED])
_NOT_RUN = pc.field("status").isin([status.value for status in NOT_RUN])


@dataclass
class Standing:
    results: pa.Table
    last_success: Run | None = None
    """The latest sweep that was complete and tested something."""
    incomplete: list[Run] = field(default_factory=list)
    """Sweeps that stopped early or tested nothing, and that no later one has made up for."""
    live: list[tuple[Run, int]] = field(default_factory=list)
    """Running sweeps, each with its count of results."""
    damaged: list[Run] = field(default_factory=list)


def read_standing(store: Store, runs: Sequence[Run], columns: Sequence[str]) -> Standing:
    """`runs` are those of one track, oldest first."""
    columns = list(dict.fromkeys([*columns, *_CASE, "status"]))
    standing = Standing(SCHEMA.empty_table().select(columns))
    settled: set[str] = set()
    whole, partial = [standing.results], []
    for run in reversed(runs):
        if standing.last_success and run.started_at < standing.last_success.started_at - HORIZON:
            break
        try:
            outline = read_results(store, run, [*_SCOPE, "status"])
            fresh = set(_joined(outline, _SCOPE).unique().to_pylist()) - settled
            rows = _within(read_results(store, run, columns), fresh) if fresh else whole[0]
        except DamagedRun as error:
            log.warning("%s; its run is left out", error)
            standing.damaged.append(run)
            continue
        if run.state is State.COMPLETE and len(outline.filter(WAS_TESTED)):
            standing.last_success = standing.last_success or run
            settled |= fresh
            whole.append(rows)
            continue
        partial.append(rows)
        if run.state is State.RUNNING:
            standing.live.append((run, len(outline)))
        elif fresh or not standing.last_success:
            standing.incomplete.append(run)
    # A row that was skipped at once must not hide its twin, which is still waiting to run.
    reached = [rows.filter(~_NOT_RUN) for rows in partial]
    standing.results = _overlay([*reached, *whole, *(rows.filter(_NOT_RUN) for rows in partial)])
    return standing


def _within(table: pa.Table, scopes: set[str]) -> pa.Table:
    return table.filter(pc.is_in(_joined(table, _SCOPE), pa.array(scopes)))


def _overlay(layers: list[pa.Table]) -> pa.Table:
    """Each case's rows from the first layer that has it."""
    table = layers[0]
    for layer in filter(len, layers[1:]):
        covered = pc.is_in(_joined(layer, _CASE), _joined(table, _CASE).combine_chunks())
        table = pa.concat_tables([table, layer.filter(pc.invert(covered))])
    return table


def _joined(table: pa.Table, names: Sequence[str]) -> pa.ChunkedArray:
    parts = (table[name] for name in names)
    return pc.binary_join_element_wise(*parts, "\0", null_handling="replace")
