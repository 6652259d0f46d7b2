"""CSV and JSON: one record for each result."""

from pathlib import Path

from farm.exports.records import dump_csv, to_json
from farm.exports.results import COLUMNS, results
from farm.store.layout import Store
from farm.store.runs import Run


def write_csv(store: Store, run: Run, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        dump_csv(results(store, run), COLUMNS, file)


def write_json(store: Store, run: Run, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, record in enumerate(results(store, run)):
            file.write((",\n" if index else "\n") + to_json(record))
        file.write("\n]\n")
