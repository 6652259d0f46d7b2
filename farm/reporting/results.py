"""The results of a run, as the file formats list them."""

from collections.abc import Iterator

from farm.analysis.report import Report
from farm.store.reading import read_results
from farm.store.schema import KEY, Record

COLUMNS = (
    *("case_name", "op", "kind", "dtype", "shapes", "status", "reason", "soc", "target_soc"),
    *("error_ratio", "diagnosis", "bad_elements", "elements", "worst_error", "comparison"),
    *("latency_us", "latency_spread_us", "baseline", "baseline_latency_us", "speedup"),
    *("timing_method", "host_total_us", "cycles", "peak_memory_bytes", "duration_s"),
    *("expected_error", "actual_error", "judged_by", "deterministic", "flaky", "known_failure"),
    *("provider", "chip", "node", "device", "source_file", "source_line"),
    *("case_id", "row_id", "run_id", "track", "started_at"),
    *("kernel_us", "bytes_moved", "flops", "roofline_share", "bound"),
)


def results(report: Report, *more: str) -> Iterator[Record]:
    """Yields the results in the order of the case files, with `more` columns after the usual
    ones.
    """
    table = read_results(report.store, report.run, COLUMNS + more)
    order = [(name, "ascending") for name in ("source_file", "source_line", *KEY)]
    batches = table.sort_by(order).to_batches(max_chunksize=4096)
    return (record for batch in batches for record in batch.to_pylist())
