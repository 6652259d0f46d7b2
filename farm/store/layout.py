"""The store's folder, and finding runs in it.

runs/<run_id>/run.json            the run
              attempts.parquet    its attempts, once it has ended
              journal-N.arrows    its attempts until then
              regressions.json    those that the sweep opened, if any
              lock                held by the driver
              activity.json       the devices that it has, while it runs
              cancel              asks the driver to stop
              artifacts/          dumps and logs
blobs/<digest>                    plugins, builds, and the files of cases that failed
baselines/<track>/                the results of pruned runs that history still needs
packs/                            copies of small runs, many in each file
experiments/                      what comparisons and bisections found
notifications/                    what each chat has been told
devices.json                      devices out of use
peaks.json                        what each chip can do at best
"""

import logging
import os
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from farm.errors import FarmError
from farm.store import run_names
from farm.store.folder import RunFolder
from farm.store.runs import DEFAULT_TRACK, Run, UnreadableRun
from farm.store.tracks import histories

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, run_id: str) -> RunFolder:
        return RunFolder(self.root / "runs" / run_id)

    def blob(self, digest: str) -> Path:
        return self.root / "blobs" / digest

    @property
    def experiments(self) -> Path:
        return self.root / "experiments"

    def artifact(self, run: Run, name: str) -> Path:
        return self.folder(run.run_id).path / name

    def count_records(self) -> int:
        """Counts the runs, whether or not they can be read."""
        return len(list(self.root.glob("runs/*")))

    def was_resumed(self, run: Run) -> bool:
        """Whether a running sweep has stopped or ended before."""
        folder = self.folder(run.run_id)
        return folder.parquet.exists() or len(folder.journals()) > 1

    def last_write(self, run: Run) -> float | None:
        """Returns the Unix time at which a running sweep last stored something."""
        with suppress(FileNotFoundError, IndexError):  # It has just ended.
            return self.folder(run.run_id).journals()[-1].stat().st_mtime
        return None

    def stamp(self, runs: Iterable[Run] | None = None) -> Hashable:
        """Returns a value that changes when these runs do, or the acceptances, or a bisection.

        Without `runs`, it changes with any run and any experiment.
        """
        if runs is None:
            folders = [RunFolder(path) for path in self.root.glob("runs/*")]
        else:
            folders = [self.folder(run.run_id) for run in runs]
        found = _files(self.experiments, "" if runs is None else "bisect-")
        return _files(self.root) | found, frozenset(map(_run_stamp, folders))

    def runs(self, track: str | None = None) -> list[Run]:
        """Returns every run, oldest first, or else the history of `track`, without experiments.

        A damaged run is named and left out.
        """
        if track is not None:
            return self.tracks().get(track, [])
        return [run for run in self.every_run() if not isinstance(run, UnreadableRun)]

    def every_run(self) -> list[Run]:
        """Returns every run, oldest first. Those whose record cannot be read are among them."""
        folders = (RunFolder(path) for path in self.root.glob("runs/*"))
        runs = [run for folder in folders if (run := _read(folder))]
        return sorted(runs, key=lambda run: (run.started_at, run.run_id))

    def tracks(self) -> dict[str, list[Run]]:
        """Returns the history of each track."""
        return histories(self.runs())

    def usual_track(self) -> str:
        """Returns the track that is meant when none is named: the only one, or else `default`."""
        folders = (RunFolder(path) for path in self.root.glob("runs/*"))
        tracks = set()
        for run in filter(None, (_read(folder, warn=False) for folder in folders)):
            if run.track and not run.experiment:
                tracks.add(run.track)
            if len(tracks) > 1 or DEFAULT_TRACK in tracks:
                return DEFAULT_TRACK
        return tracks.pop() if tracks else DEFAULT_TRACK

    def unreadable(self, track: str) -> list[Run]:
        """Returns the runs that may be of `track`, and whose record cannot be read."""
        runs = self.every_run()
        return [run for run in runs if isinstance(run, UnreadableRun) and run.may_be_on(track)]

    def find(self, name: str = "latest", track: str | None = None) -> Run:
        """Returns a run by its id, its commit or a label, or as a track's `latest` or `previous`.

        The run may be damaged, because an earlier one must never stand in for it.
        """
        runs = self.every_run()
        if not runs:
            raise FarmError(f"{self.root} holds no runs; fill it with `farm run` or `farm import`")
        track = track or self.usual_track()
        if name.startswith(run_names.PREFIXES):
            return run_names.labelled(runs, name, track)
        place, _, other_track = name.partition("@")
        if back := {"latest": 1, "previous": 2}.get(place):
            return _from_the_end(runs, other_track or track, place, back)
        for run in runs:
            if run.run_id == name:
                return run
        raise FarmError(f"{self.root} has no run {name!r}; the latest is {runs[-1].run_id}")


def _read(folder: RunFolder, *, warn: bool = True) -> Run | None:
    """Returns None for a folder that holds no run, as one does while it is being made."""
    try:
        return folder.read()
    except (FileNotFoundError, NotADirectoryError):
        has_attempts = folder.parquet.exists() or folder.journals()
        if not has_attempts or folder.has_driver() or folder.record.exists():
            return None
        problem = f"{folder.record} is missing"
    except ValidationError:
        problem = f"{folder.record} is damaged"
    except (OSError, ValueError) as error:
        problem = f"{folder.record}: {error}"
    from farm.store.journal import salvage_record  # A sound store is listed without Arrow.

    if warn:
        log.warning("%s; its run is left out", problem)
    return salvage_record(folder, problem)


def _from_the_end(runs: list[Run], track: str, name: str, back: int) -> Run:
    on_track = [run for run in runs if run.may_be_on(track)]
    if back == 1 and on_track and on_track[-1].experiment:
        log.info("Run %s is an experiment, so only its id names it.", on_track[-1].run_id)
    on_track = [run for run in on_track if not run.experiment]
    if len(on_track) < back:
        tracks = ", ".join(sorted({run.track for run in runs}))
        raise FarmError(f"track {track!r} has no {name} run; the store's tracks are {tracks}")
    return on_track[-back]


def _run_stamp(folder: RunFolder) -> Hashable:
    # A driver that is killed changes no file. It only lets go of its lock.
    files = _files(folder.path)
    return folder.path.name, files, bool(files) and folder.has_driver()


def _files(folder: Path, prefix: str = "") -> frozenset[tuple[str, int, int, int]]:
    found = set()
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.name.startswith(prefix) and entry.is_file():
                    stat = entry.stat()
                    found.add((entry.name, stat.st_ino, stat.st_size, stat.st_ctime_ns))
    return frozenset(found)
