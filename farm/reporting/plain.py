"""CSV and JSON: one record for each result."""

from pathlib import Path

from farm.analysis.report import Report
from farm.reporting.records import dump_csv, to_json
from farm.reporting.results import COLUMNS, results


def write_csv(report: Report, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        dump_csv(results(report), COLUMNS, file)


def write_json(report: Report, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, record in enumerate(results(report)):
            file.write((",\n" if index else "\n") + to_json(record))
        file.write("\n]\n")
