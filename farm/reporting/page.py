"""The dashboard as one HTML file."""

from pathlib import Path

from farm.analysis.report import Report
from farm.reporting.dashboard import pages


def write(report: Report, path: Path) -> None:
    path.write_bytes(pages.saved(report.store, report.run))
