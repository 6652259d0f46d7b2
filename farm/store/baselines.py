"""The few results of pruned runs that later results are still compared with.

`baselines/<track>/` is laid out as a store of its own. Its runs hold only those results.
"""

import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from farm.files.escaping import file_name
from farm.store.folder import RunFolder
from farm.store.layout import Store
from farm.store.reading import read_results
from farm.store.runs import Run
from farm.store.schema import SCHEMA

_BULKY = {"definition", "params", "samples_us", "log", "details", "artifacts", "follow_ups"}


class PrunedRun(Run):
    """What is left of a pruned run. Only the search for regressions reads it."""


def home(store: Store, run: Run) -> Store:
    """Returns the store from which a run's results are read."""
    return _of_track(store, run.track) if isinstance(run, PrunedRun) else store


def read(store: Store, track: str) -> list[Run]:
    """Returns what is left of a track's pruned runs, oldest first."""
    return [PrunedRun(**dict(run)) for run in _of_track(store, track).runs() if run.track == track]


def keep(store: Store, run: Run, positions: Sequence[int]) -> None:
    """Keeps the results at these positions of a run that is pruned, or is about to be."""
    columns = [name for name in SCHEMA.names if name not in _BULKY]
    results = read_results(home(store, run), run, columns).take(positions)
    path = _of_track(store, run.track).folder(run.run_id).path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".prune-", dir=store.root) as drafts:
        draft = RunFolder(Path(drafts, run.run_id))
        draft.path.mkdir()
        results = results.replace_schema_metadata(SCHEMA.metadata)
        pq.write_table(results, draft.parquet, compression="zstd", write_page_checksum=True)
        draft.record.write_text(
            run.model_copy(update={"planned": len(results)}).model_dump_json(), "utf-8"
        )
        shutil.rmtree(path, ignore_errors=True)
        draft.path.rename(path)


def forget(store: Store, runs: Collection[Run]) -> None:
    """Removes what is left of pruned runs that no case needs any more."""
    for run in runs:
        with tempfile.TemporaryDirectory(prefix=".prune-", dir=store.root) as trash:
            shutil.move(_of_track(store, run.track).folder(run.run_id).path, trash)


def _of_track(store: Store, track: str) -> Store:
    return Store(store.root / "baselines" / file_name(track))
