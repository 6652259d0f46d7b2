"""The dashboard as one HTML file."""

from pathlib import Path

from farm.analysis.report import Report
from farm.reporting import dashboard


def write(report: Report, path: Path) -> None:
    path.write_bytes(dashboard.of_run(report.store, report.run))
