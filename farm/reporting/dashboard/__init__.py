"""The dashboard: one page that holds all its data, whether it is served or saved."""

from collections.abc import Callable, Sequence

from farm.analysis.latest import read_latest
from farm.analysis.per_case import case_columns
from farm.analysis.regressions import up_to
from farm.errors import FarmError
from farm.reporting.dashboard import cases, charts, overview
from farm.reporting.dashboard.past import Past, read_past
from farm.reporting.dashboard.rendering import render
from farm.store.layout import Store
from farm.store.reading import read_results
from farm.store.runs import DEFAULT_TRACK, Run

_MAIN_TRACKS = ("nightly", DEFAULT_TRACK)


class UnknownTrack(FarmError):
    pass


def of_run(store: Store, run: Run) -> bytes:
    """The run's track as it stood after that run."""
    read_results(store, run, ["status"])  # If it is damaged, an earlier run must not stand in.
    runs = up_to(store, run)
    return _page(store, runs, read_past(store, runs), tracks=[])


def of_track(
    store: Store, track: str | None, past: Callable[[Store, Sequence[Run]], Past]
) -> bytes:
    """With no track named, a main one, or else the one that ran last."""
    histories = store.tracks()
    if not histories:
        return render("empty.html")
    tracks = sorted(histories)
    last = max(tracks, key=lambda name: histories[name][-1].started_at)
    track = track or next((name for name in _MAIN_TRACKS if name in tracks), last)
    if track not in tracks:
        raise UnknownTrack(f"There is no track {track!r}. The tracks are {', '.join(tracks)}.")
    runs = histories[track]
    return _page(store, runs, past(store, runs), tracks)


def _page(store: Store, runs: Sequence[Run], past: Past, tracks: list[str]) -> bytes:
    latest = read_latest(store, runs, [*overview.COLUMNS, *cases.COLUMNS, *case_columns()])
    table, details = cases.pack(latest.results, past)
    return render(
        "dashboard.html",
        overview=overview.summarise(store, max(runs, key=lambda run: run.started_at), latest, past),
        tracks=tracks,
        data=table
        | {"track": runs[-1].track, "runs": charts.sweeps(past), "measures": charts.measures()},
        blocks=details | charts.pack(past),
    )
