"""What else changed when a series did, and which changes go together."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from farm.analysis.history import History
from farm.outcome import LaunchedKernel
from farm.store.runs import Run

_MOST_KERNELS = 3
_LONGEST_NAME = 80


class _Scene(NamedTuple):
    """All that is recorded of how one result came about."""

    run: int
    node: str | None
    card: str | None
    files: str | None
    tools: tuple[str, ...]
    libraries: str | None


class Suspects:
    def __init__(self, history: History) -> None:
        self._history = history
        self._facts = cache(lambda scene: _facts(history.runs[scene.run], scene))

    def between(self, good_row: int, bad_row: int, *, simulated: bool) -> tuple[str, ...]:
        """Lists what differed, the likeliest cause first.

        A `simulated` result does not depend on where it ran.
        """
        old, new = (self._facts(self._scene(row)) for row in (good_row, bad_row))
        moved = old.get("node") != new.get("node")
        idle = ("node", "card") if simulated else ("card",) if moved else ()
        differences = (
            f"{name} {old[name]}{'..' if name == 'commit' else ' -> '}{value}"
            for name, value in new.items()
            if old.get(name, value) != value and name not in idle
        )
        return (*_of_kernels(*map(self._history.kernels, (good_row, bad_row))), *differences)

    def _scene(self, row: int) -> _Scene:
        history = self._history
        node, device, device_id, files = (
            history.columns.text(name, row) for name in ("node", "device", "device_id", "files")
        )
        # Only what is built from files has tools of its own.
        tools = history.details(row).versions if files else ()
        card = None if device == "cpu" else device_id
        libraries = history.columns.text("libraries", row)
        return _Scene(int(history.run_of[row]), node, card, files, tuple(tools), libraries)


def _of_kernels(old: Sequence[LaunchedKernel], new: Sequence[LaunchedKernel]) -> Iterator[str]:
    before, after = (Counter({(k.name, k.core): k.launches for k in of}) for of in (old, new))
    if not (before and after) or before == after:
        return
    gone, added = before - after, after - before
    if moved := {key: count for key, count in added.items() if key[1] == "AI_CPU"}:
        yield f"now on the AI CPU: {_listed(moved)}"
    if gone and added:
        yield f"other kernels: {_listed(gone)} -> {_listed(added)}"
    else:
        yield f"{'more' if added else 'fewer'} kernels: {_listed(added or gone)}"


def _listed(kernels: Mapping[tuple[str, str], int]) -> str:
    names = [
        name[:_LONGEST_NAME] + f" x{count}" * (count > 1) for (name, _), count in kernels.items()
    ]
    rest = len(names) - _MOST_KERNELS
    return ", ".join(names[:_MOST_KERNELS]) + (f" and {rest} more" if rest > 0 else "")


def _facts(run: Run, scene: _Scene) -> dict[str, str]:
    facts = {"commit": run.labels.get("commit")}
    facts |= {name: digest[:12] for name, digest in json.loads(scene.files or "{}").items()}
    facts |= json.loads(scene.libraries or "{}")
    facts |= run.builds.get(scene.node or "", {})
    facts.setdefault("plugins", ",".join(sorted(digest[:12] for digest in run.plugins.values())))
    facts["tools"] = ", ".join(scene.tools)
    facts |= {name: version for name, version in run.versions.items() if name not in facts}
    facts |= {"node": scene.node, "card": scene.card}
    return {name: value for name, value in facts.items() if value}


def groups(runs: Sequence[Run], candidates: Sequence[Sequence[int]]) -> list[str]:
    """Returns a group for each change, given the runs in which it may have started, likeliest
    first.

    A change whose start is in doubt joins the run in which most others started.
    """
    causes = _causes(runs)
    votes = Counter(causes[of[0]] for of in candidates)
    return [max((causes[run] for run in of), key=votes.__getitem__) for of in candidates]


def _causes(runs: Sequence[Run]) -> list[str]:
    """Runs share a cause if they started together, or took one commit to their different SoCs."""
    causes = []
    first_with: dict[str, Run] = {}
    seen: set[tuple[str, str]] = set()
    for run in runs:
        origin = run
        if commit := run.labels.get("commit"):
            hardware = (commit, f"{run.device} {run.job.get('soc')} {sorted(run.builds)}")
            if hardware not in seen:
                origin = first_with.setdefault(commit, run)
            seen.add(hardware)
        text = f"{origin.track} {origin.started_at.timestamp()}"
        causes.append(hashlib.sha256(text.encode()).hexdigest()[:8])
    return causes
