"""The results of a run, as the file formats list them."""

from collections.abc import Iterator

from farm.store.layout import Store
from farm.store.runs import Run
from farm.store.schema import Record
from farm.store.views import connect

COLUMNS = (
    *("case_name", "op", "kind", "dtype", "shapes", "status", "reason", "soc", "target_soc"),
    *("error_ratio", "diagnosis", "bad_elements", "elements", "worst_error", "comparison"),
    *("latency_us", "latency_spread_us", "baseline", "baseline_latency_us", "speedup"),
    *("timing_method", "host_total_us", "cycles", "peak_memory_bytes", "duration_s"),
    *("expected_error", "actual_error", "judged_by", "flaky", "known_failure"),
    *("provider", "chip", "node", "device", "source_file", "source_line"),
    *("case_id", "row_id", "run_id", "track", "started_at"),
)


def results(store: Store, run: Run, *more: str) -> Iterator[Record]:
    """In the order of the case files, with `more` columns after the usual ones."""
    with connect(store, [run]) as db:
        table = db.sql(
            f"SELECT {', '.join(COLUMNS + more)} FROM results"
            " ORDER BY source_file, source_line, row_id, soc, target_soc"
        ).to_arrow_table()
    for batch in table.to_batches(max_chunksize=4096):
        yield from batch.to_pylist()
