"""Many runs as arrays: one line of points for each thing that can be compared with itself."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis import policy
from farm.analysis.columns import Bools, Columns, Floats, Ints
from farm.analysis.lines import Lines, collapse
from farm.analysis.unreadable_rows import former_ids, with_former_ids
from farm.measures import LATENCY, Measure, measure_columns
from farm.outcome import NOT_RUN, LaunchedKernel, Status, is_intended_skip
from farm.store.baselines import home
from farm.store.blocks import RunBlock, packed_attempts
from farm.store.details import Details
from farm.store.layout import Store
from farm.store.reading import empty_table, read_columns, read_each, read_results
from farm.store.runs import Run
from farm.store.schema import KEY

STATUSES = tuple(Status)
"""The values of a status line are places in this tuple."""


def ranks(statuses: Iterable[Status]) -> list[int]:
    return [STATUSES.index(status) for status in statuses]


class Series(NamedTuple):
    """What has one history within a track."""

    case_id: str
    soc: str
    target_soc: str
    provider: str


class Naming(NamedTuple):
    case_name: str
    op: str
    owners: tuple[str, ...] = ()


_TEXT = (
    *("soc", "target_soc", "provider", "status", "judged_by", "known_failure", "error_basis"),
    *("chip", "timing_method", "node", "device", "device_id", "files", "case_format", "reason"),
    "libraries",
)
"""Columns that have few distinct values."""
_OTHER = ("case_id", "flaky", "disturbed", "latency_spread_us", "fixed_work_us", "kernel_us")
_OF_ATTEMPTS = ("row_id", "purpose", "stands")


class History:
    """The results of `runs`, which are oldest first. A row is a place in `columns`."""

    def __init__(self, store: Store, runs: Sequence[Run], extra: Sequence[str] = ()) -> None:
        """`extra` names further numeric columns to read."""
        columns = list(dict.fromkeys([*_TEXT, *_OTHER, *measure_columns(), *extra, "final"]))
        readings = _read_all(store, runs, columns)
        blocks = [reading.results for reading in readings]
        self.runs = sound = [run for block in blocks for run in block.runs]
        kept = {run.run_id for run in sound}
        self.damaged = [run for run in runs if run.run_id not in kept]
        former = former_ids(blocks, lambda run, names: _results_if_whole(store, sound[run], names))
        self.former_ids = former
        tables = [with_former_ids(block.table, former) for block in blocks]
        sizes = [size for block in blocks for size in block.sizes]
        self.run_of: Ints = np.repeat(np.arange(len(sound), dtype=np.int32), sizes)
        self.columns = Columns(pa.concat_tables(tables or [empty_table(columns)]))
        self.series_of = self.columns.combined(*Series._fields)
        self.first_latencies = {
            start + row: latency
            for start, reading in zip(accumulate([0, *map(len, tables)]), readings, strict=False)
            for row, latency in reading.first_latencies.items()
        }
        self.of = cache(self._measured)
        """Returns the lines of a measure."""
        self.judged = cache(self._judged)
        """Returns the lines of a measure in which regressions are sought: those of passes."""
        self._names = cache(lambda run: _read_names(store, sound[run], former))
        self._details = cache(lambda run: _read_details(store, sound[run]))
        self._kernels = cache(lambda run: _read_kernels(store, sound[run]))

    @cached_property
    def status(self) -> Lines:
        return self.lines(self._ranks, np.ones(len(self.run_of), bool))

    @cached_property
    def verdicts(self) -> Lines:
        """The status lines without the skips that were intended. An import gives no reasons."""
        skipped = self._ranks == STATUSES.index(Status.SKIPPED)
        if not skipped.any():
            return self.status
        codes, reasons = self.columns.encoded("reason")
        intended = np.array(list(map(is_intended_skip, reasons)))[codes]
        intended |= np.array([run.imported for run in self.runs])[self.run_of]
        return self.lines(self._ranks, ~(skipped & intended))

    def last_verdict(self, row: int) -> int:
        """Returns the row that holds the latest verdict of this row's series."""
        return int(self._last_verdicts[self.series_of[row]])

    def _judged(self, measure: Measure) -> Lines:
        """The error of a failure is left out, because the failure is a regression already."""
        lines = self.of(measure)
        if self.passed[lines.rows].all():
            return lines
        where = np.zeros(len(self.run_of), bool)
        where[lines.rows] = self.passed[lines.rows]
        return self.lines(self.columns.numbers(measure.column), where, like=measure.basis)

    def _measured(self, measure: Measure) -> Lines:
        values = self.columns.numbers(measure.column)
        sound = np.isfinite(values)
        if not measure.is_error:
            sound &= self.passed & (values > 0) & ~self.columns.flags("disturbed")
        if measure is LATENCY and "cpu" in self.columns.encoded("device")[1]:
            scattered = self.columns.numbers("latency_spread_us") > policy.MOST_SCATTER * values
            sound &= ~(scattered & (self.columns.mapped("device", {"cpu": 1}) > 0))
        return self.lines(values, sound, like=measure.basis, median=not measure.is_error)

    @cached_property
    def flaky(self) -> Bools:
        """Says for each row whether a retry changed its verdict."""
        return self.columns.flags("flaky")

    def lines(
        self, values: Floats, where: Bools, like: Sequence[str] = (), *, median: bool = False
    ) -> Lines:
        """Makes a line for each series and value of the columns `like`. See `collapse`."""
        rows, line_of, runs = self._by_series
        if not where.all():
            kept = np.flatnonzero(where[rows]) if where.any() else slice(0)
            rows, line_of, runs = rows[kept], line_of[kept], runs[kept]
        for name in like if len(rows) else ():
            line_of = self.columns.refine(line_of, name, rows)
        return collapse(rows, line_of, runs, values[rows], median=median)

    def series(self, row: int) -> Series:
        return Series(*(self.columns.text(name, row) or "" for name in Series._fields))

    def names(self, row: int) -> list[Naming]:
        """Returns the names that the series had in its latest run, first of rows that ran."""
        run = int(self._last_run[self.series_of[row]])
        series = self.series(row)
        return self._names(run).get(series) or [Naming(series.case_id, "")]

    def details(self, row: int) -> Details:
        """Returns the details of a result whose case has files. Others get empty details."""
        return Details.of(self._details(int(self.run_of[row])).get(self.series(row)))

    def kernels(self, row: int) -> list[LaunchedKernel]:
        """Returns what the profiler saw, if it timed this result."""
        if not self.columns.numbers("kernel_us")[row] > 0:
            return []
        kernels = self._kernels(int(self.run_of[row])).get(self.series(row))
        return [LaunchedKernel(**each) for each in kernels.as_py()] if kernels else []

    @cached_property
    def _by_series(self) -> tuple[Ints, Ints, Ints]:
        """The rows in the order of their series, with the series and the run of each."""
        # Sorting plain numbers is several times as quick as a stable argsort.
        packed = np.left_shift(self.series_of, 32, dtype=np.int64)
        packed |= np.arange(len(packed), dtype=np.int32)
        packed.sort()
        rows = packed & 0xFFFFFFFF
        packed >>= 32
        return rows, packed, self.run_of[rows]

    @cached_property
    def passed(self) -> Bools:
        """Says for each row whether it passed."""
        return self.columns.mapped("status", {Status.PASSED.value: 1}) > 0

    @cached_property
    def _ranks(self) -> Floats:
        return self.columns.mapped("status", {s.value: rank for rank, s in enumerate(STATUSES)})

    @cached_property
    def _last_verdicts(self) -> Ints:
        rows = self.verdicts.rows[self.verdicts.last_points]
        by_series = np.zeros(len(self.status), np.int64)
        by_series[self.series_of[rows]] = rows
        return by_series

    @cached_property
    def _last_run(self) -> Ints:
        """The latest run of each series."""
        return self.status.runs[self.status.last_points]


class _Reading(NamedTuple):
    results: RunBlock
    first_latencies: dict[int, float]
    """By row: what a case measured before it was measured again."""


def _read_all(store: Store, runs: Sequence[Run], columns: Sequence[str]) -> list[_Reading]:
    """A damaged run is named and left out."""
    parts = list(packed_attempts(store, runs, [*columns, *_OF_ATTEMPTS], _TEXT))
    readings = []
    with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
        loose = (part for part in parts if isinstance(part, Run))
        started = {run.run_id: pool.submit(_read, store, run, columns) for run in loose}
        for part in parts:
            if isinstance(part, RunBlock):
                readings.append(_settled(part, columns))
            else:
                whole = read_each([part], lambda run: started.pop(run.run_id).result())
                readings += [reading for _, reading in whole]
    return readings


def _read(store: Store, run: Run, columns: Sequence[str]) -> _Reading:
    store = home(store, run)
    attempts = read_columns(store, run, columns, encoded=_TEXT)
    if pc.all(attempts["final"], min_count=0).as_py():
        return _Reading(RunBlock([run], attempts, [len(attempts)]), {})
    # Read afresh, since a live run may have grown.
    attempts = read_columns(store, run, [*columns, *_OF_ATTEMPTS], encoded=_TEXT)
    return _settled(RunBlock([run], attempts, [len(attempts)]), columns)


def _settled(block: RunBlock, columns: Sequence[str]) -> _Reading:
    key = ["run", *KEY]
    attempts = block.table.append_column("run", block.run_of())
    results = block._replace(table=attempts).results()
    sound = pc.field("stands") & ~pc.field("final") & ~pc.coalesce(pc.field("disturbed"), False)
    earlier = attempts.filter(sound & (pc.field("latency_us") > 0)).select([*key, "latency_us"])
    latencies = {tuple(row[name] for name in key): row["latency_us"] for row in earlier.to_pylist()}
    again = pc.indices_nonzero(pc.equal(results.table["purpose"], "confirm").combine_chunks())
    keys = (tuple(row.values()) for row in results.table.select(key).take(again).to_pylist())
    pairs = zip(again.to_pylist(), keys, strict=True)
    firsts = {row: latencies[each] for row, each in pairs if each in latencies}
    return _Reading(results._replace(table=results.table.select(columns)), firsts)


def _read_names(
    store: Store, run: Run, former: dict[str, str]
) -> dict[tuple[str, ...], list[Naming]]:
    order = ["source_file", "source_line"]
    table = _results_if_whole(store, run, [*Series._fields, *Naming._fields, "status", *order])
    table = with_former_ids(table, former)
    not_run = pc.is_in(table["status"], pa.array([status.value for status in NOT_RUN]))
    table = table.append_column("not_run", not_run)
    table = table.sort_by([(name, "ascending") for name in ["not_run", *order]])
    names: dict[tuple[str, ...], list[Naming]] = {}
    rows = (
        _texts(table, Series._fields),
        _texts(table, ["case_name", "op"]),
        table["owners"].to_pylist(),
    )
    for series, (name, op), owners in zip(*rows, strict=True):
        names.setdefault(series, []).append(Naming(name, op, tuple(owners or ())))
    return names


def _read_details(store: Store, run: Run) -> dict[tuple[str, ...], str]:
    table = _results_if_whole(store, run, [*Series._fields, "files", "details"])
    table = table.filter(pc.field("files").is_valid() & pc.field("details").is_valid())
    return dict(zip(_texts(table, Series._fields), table["details"].to_pylist(), strict=True))


def _read_kernels(store: Store, run: Run) -> dict[tuple[str, ...], pa.ListScalar]:
    table = _results_if_whole(store, run, [*Series._fields, "kernels"])
    table = table.filter(pc.field("kernels").is_valid())
    return dict(zip(_texts(table, Series._fields), table["kernels"], strict=True))


def _results_if_whole(store: Store, run: Run, columns: Sequence[str]) -> pa.Table:
    """Returns no rows if these columns are damaged. They only label the history."""
    for _, table in read_each([run], lambda run: read_results(home(store, run), run, columns)):
        return table
    return empty_table(columns)


def _texts(table: pa.Table, columns: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(table[name].fill_null("").to_pylist() for name in columns), strict=True)
