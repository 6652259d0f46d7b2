"""The dashboard as one HTML file."""

from pathlib import Path

from farm.monitoring import dashboard
from farm.store.layout import Store
from farm.store.runs import Run


def write(store: Store, run: Run, path: Path) -> None:
    path.write_bytes(dashboard.of_run(store, run))
