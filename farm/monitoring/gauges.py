"""The metrics: their names, labels and meanings."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

_OPERATOR = ("track", "soc", "op")

GAUGES: dict[str, tuple[tuple[str, ...], str]] = {
    "farm_cases": (
        ("track", "soc", "provider", "kind", "status"),
        "Case rows by their latest status. A running sweep replaces a row once it reaches it.",
    ),
    "farm_operator_tested_cases": (_OPERATOR, "Rows whose latest result judged the operator."),
    "farm_operator_passed_cases": (_OPERATOR, "Those of them that passed."),
    "farm_precision_regressions": (_OPERATOR, "Cases whose error rose and has not come back."),
    "farm_latency_regressions": (_OPERATOR, "Cases that became slower, in time or in cycles."),
    "farm_status_regressions": (_OPERATOR, "Cases that passed and no longer do."),
    "farm_never_passed_cases": (
        _OPERATOR,
        "Cases that do not pass, have never passed, and are not known failures.",
    ),
    "farm_unmeasured_cases": (_OPERATOR, "Perf cases whose last three timings were all disturbed."),
    "farm_stale_cases": (
        ("track",),
        "Rows whose latest result is more than two days older than the track's last run.",
    ),
    "farm_speedup": (
        (*_OPERATOR, "provider"),
        "Geometric mean of passing cases' speedups over their baseline.",
    ),
    "farm_simulated_cycles": (_OPERATOR, "Sum of the cycles of passing simulator cases."),
    "farm_last_run_finished_timestamp_seconds": (
        ("track",),
        "When a sweep last ended, complete or not. 0 if none has.",
    ),
    "farm_last_run_duration_seconds": (("track",), "How long that sweep took."),
    "farm_last_run_verdict": (
        ("track", "verdict"),
        "1 for the verdict of the last sweep that is no longer running, and 0 for the others.",
    ),
    "farm_last_success_timestamp_seconds": (
        ("track",),
        "When a sweep of more than a few chosen rows last completed, whatever its verdicts.",
    ),
    "farm_last_tested_timestamp_seconds": (
        ("track", "soc"),
        "When the latest sweep that tested something on this SoC started.",
    ),
    "farm_half_tested_timestamp_seconds": (
        ("track", "soc", "provider", "kind"),
        "Half of these rows or more were tested at this time or later.",
    ),
    "farm_incomplete_runs": (
        ("track",),
        "Sweeps that stopped early or tested nothing, and that no later one has made up for.",
    ),
    "farm_live_runs": (("track",), "Sweeps that are running."),
    "farm_live_planned_cases": (("track",), "Rows that the running sweeps have in all."),
    "farm_live_finished_cases": (("track",), "Those of them that have a result."),
    "farm_live_progress_timestamp_seconds": (
        ("track",),
        "When the quietest running sweep last stored something. 0 if none is running.",
    ),
    "farm_build_info": (
        ("track", "driver", "cann", "torch", "torch_npu"),
        "The versions on the nodes of the latest sweep. Always 1.",
    ),
    "farm_quarantined_devices": (("soc",), "Devices that the farm took out of use."),
    "farm_drained_devices": (("soc",), "Devices that someone took out of use."),
    "farm_damaged_files": ((), "Files of the store that cannot be read, and are left out."),
}


class Readings(Collector):
    """The gauges' values at one moment."""

    def __init__(self) -> None:
        self._values: dict[str, dict[tuple[str, ...], float]] = {
            name: defaultdict(float) for name in GAUGES
        }

    def add(self, name: str, value: float | datetime | None, *labels: str | None) -> None:
        """Values for the same labels are summed, so adding 0 only makes a series exist."""
        number = value.timestamp() if isinstance(value, datetime) else value or 0
        self._values[name][tuple(label or "" for label in labels)] += number

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, (label_names, meaning) in GAUGES.items():
            family = GaugeMetricFamily(name, meaning, labels=label_names)
            for labels, value in sorted(self._values[name].items()):
                family.add_metric(labels, value)
            yield family
