"""What the failures of one operator have in common, and its passing cases do not."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from farm.outcome import BLAMED, TESTED
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_columns
from farm.store.runs import Run, State

# The likely cause of each pattern, and the step that tests it.
_ADVICE = {
    "half_types": (
        "A narrow accumulator, an overflow, a cast's rounding mode, or cancellation.",
        "Check them in that order.",
    ),
    "one_parameter": (
        "The branch or specialisation that this value selects.",
        "Vary that parameter alone, and read the code that it selects.",
    ),
    "unaligned_shapes": (
        "The last, partial tile is handled wrongly.",
        "Check the tail's mask, its offset and the zeroing of its padding.",
    ),
    "small_shapes": (
        "A copy of less than one 32-byte block, or fewer elements than one tile.",
        "Use padded copies (DataCopyPad), and check the path for a single, partial tile.",
    ),
    "large_shapes": (
        "Cores do not wait for each other, or an access runs out of bounds.",
        "Check how work is dealt to cores, the workspace's size and overlapping addresses.",
    ),
    "one_soc": (
        "That SoC's own kernel, tiling or build.",
        "Compare the code and the build options that differ between the SoCs.",
    ),
    "one_device": (
        "The card or its node, and not the operator.",
        "Drain it (`farm device drain`) and run the failures again.",
    ),
    "stale_binary": (
        "The old binary may still be the one that runs, or the change missed this path.",
        "Clear the build and kernel caches, and check which library is loaded.",
    ),
}

_HALVES = ("float16", "bfloat16")
_TILES = (8, 16, 32, 64, 128, 256, 512, 1024)
_AS_STORED = ("op", "provider", "case_id", "dtype", "shapes", "params", "device_id", "libraries")
_COLUMNS = (*_AS_STORED, "soc", "target_soc", "status", "output_hash", "error_basis")


@dataclass(frozen=True)
class Pattern:
    op: str
    pattern: str
    """This is a key of `_ADVICE`."""
    evidence: str
    cause: str
    next_step: str

    def __str__(self) -> str:
        return f"{self.op}: {self.evidence} Likely cause: {self.cause} Next: {self.next_step}"


@dataclass(frozen=True)
class _Trial:
    op: str
    provider: str
    case_id: str
    dtype: str | None
    shapes: str | None
    params: str | None
    soc: str
    device_id: str | None
    libraries: str | None
    failed: bool
    output: tuple[str, str] | None
    """A wrong output's hash, and what it was computed from."""

    @cached_property
    def dims(self) -> list[list[int]]:
        shapes = (self.shapes or "").split(";")
        return [list(map(int, shape.split(","))) for shape in shapes if shape] or [[1]]

    @cached_property
    def elements(self) -> int:
        return max(map(math.prod, self.dims))

    @cached_property
    def settings(self) -> dict[str, str]:
        return dict(_flattened(json.loads(self.params or "{}")))


class _Split(NamedTuple):
    pattern: str
    inside: str
    """This text completes the phrase "cases ..."."""
    holds: Callable[[_Trial], bool]
    others: Callable[[_Trial], object] | None = None
    """Returns everything that the split is not about.

    Two trials that agree on it make an experiment.
    """


def find_patterns(store: Store, run: Run) -> list[Pattern]:
    """Reads `run`, and the run before it with the same provider."""
    now = _trials(store, run)
    ops = sorted({trial.op for trial in now if trial.failed})
    if not ops:
        return []
    previous, before = _previous(store, run, ops)
    changed = previous is not None and not _is_one_build(previous, run)
    # One build may have been swept once for each SoC.
    socs = {trial.soc for trial in now}
    joined = [] if changed else [trial for trial in before if trial.soc not in socs]
    groups = defaultdict(list)
    for trial in [*now, *joined]:
        groups[trial.op, trial.provider].append(trial)
    found = [
        (op, *explanation)
        for (op, _), trials in groups.items()
        if op in ops
        for explanation in _explanations(trials)
    ]
    if previous and changed:
        found += _stale(now, before, previous, run)
    return [Pattern(op, name, evidence, *_ADVICE[name]) for op, name, evidence in sorted(found)]


def _trials(store: Store, run: Run, ops: Sequence[str] | None = None) -> list[_Trial]:
    """Returns the trials of `ops`, or else of the operators that fail. Repeated rows count once."""
    table = read_columns(store, run, [*_COLUMNS, "stands", "judged_by", "expected_error"])
    table = table.filter(
        pc.field("stands")
        & pc.field("status").isin([status.value for status in TESTED])
        & ~pc.field("judged_by").isin(["rules"])
        & (pc.field("expected_error").is_null() | (pc.field("expected_error") == "NO_ERROR"))
    )
    failing = table.filter(pc.field("status").isin([status.value for status in BLAMED]))
    wanted = failing["op"].unique() if ops is None else pa.array(ops, pa.string())
    trials = (
        _Trial(
            **{name: row[name] for name in _AS_STORED},
            soc=row["target_soc"] or row["soc"],
            failed=row["status"] in BLAMED,
            output=row["output_hash"] and (row["output_hash"], row["error_basis"]),
        )
        for row in table.filter(pc.field("op").isin(wanted)).select(_COLUMNS).to_pylist()
    )
    return list(dict.fromkeys(trials))


def _previous(store: Store, run: Run, ops: Sequence[str]) -> tuple[Run | None, list[_Trial]]:
    for other in reversed(store.runs(run.track)):
        earlier = (other.started_at, other.run_id) < (run.started_at, run.run_id)
        if earlier and other.provider == run.provider and other.state is not State.RUNNING:
            try:
                return other, _trials(store, other, ops)
            except DamagedRun:
                break
    return None, []


def _is_one_build(before: Run, after: Run) -> bool:
    same_commit = before.labels.get("commit") == after.labels.get("commit")
    return same_commit and _same_plugins(before, after) and _same_software(before, after)


def _same_plugins(before: Run, after: Run) -> bool:
    return set(before.plugins.values()) == set(after.plugins.values())


def _same_software(before: Run, after: Run) -> bool:
    return all(before.builds[n] == after.builds[n] for n in before.builds.keys() & after.builds)


def _stale(
    now: list[_Trial], before: list[_Trial], previous: Run, run: Run
) -> Iterator[tuple[str, str, str]]:
    """An unfixed bug gives the same bits too, so the code must have changed and its binary not."""
    if not _same_software(previous, run):
        return
    if not _same_plugins(previous, run):
        changed = "the plugin changed"
    elif run.artifacts and run.artifacts == previous.artifacts:
        return  # The farm has built both commits itself, and they give the same files.
    else:
        changed = "the commit changed and the loaded library did not"
        now = [trial for trial in now if trial.libraries]
    earlier = {(t.case_id, t.soc, t.output, t.libraries) for t in before if t.output}
    same = defaultdict(set)
    for trial in now:
        if (trial.case_id, trial.soc, trial.output, trial.libraries) in earlier:
            same[trial.op].add(trial.case_id)
    for op, cases in same.items():
        count = "1 wrong output is" if len(cases) == 1 else f"{len(cases)} wrong outputs are"
        yield op, "stale_binary", f"{count} bit-identical to the last run's, yet {changed}."


def _explanations(trials: list[_Trial], scope: str = "") -> list[tuple[str, str]]:
    """Returns the narrowest splits that hold every failure.

    If there is none, it looks within each mode.
    """
    failures = [trial for trial in trials if trial.failed]
    if not failures:
        return []
    candidates = [
        (split, inside)
        for split in _splits(failures)
        if all(map(split.holds, failures))
        and len(inside := list(filter(split.holds, trials))) < len(trials)
    ]
    candidates.sort(key=lambda candidate: len(candidate[1]))
    telling = [(split, inside) for split, inside in candidates if _tells(split, inside, trials)]
    found: dict[str, str] = {}
    for split, inside in telling:
        # Neighbouring rows share a shard and so a device. Any other reason is likelier.
        if len(inside) == len(telling[0][1]) and not (found and split.pattern == "one_device"):
            failed, passed = len(failures), len(trials) - len(inside)
            found.setdefault(
                split.pattern,
                f"Only cases {split.inside} fail{scope}: {failed} of {len(inside)}. "
                f"The other {passed} pass.",
            )
    if found or scope:
        return list(found.items())
    for split, inside in candidates:
        if split.others and (found_within := _explanations(inside, f", of those {split.inside}")):
            return found_within
    return []


def _tells(split: _Split, inside: list[_Trial], trials: list[_Trial]) -> bool:
    """Says whether most trials inside fail, and an experiment or the odds rule out a
    coincidence.
    """
    if split.pattern == "half_types" and not any(t.dtype == "float32" for t in trials):
        return False
    failures = [trial for trial in inside if trial.failed]
    # The chance that as many failures, dealt at random, would all fall inside.
    chance = math.prod((len(inside) - n) / (len(trials) - n) for n in range(len(failures)))
    if split.pattern == "one_device":
        return len(failures) >= 0.8 * len(inside) and chance <= 0.02
    if len(failures) < len(inside):
        return len(failures) >= (0.5 if split.others else 0.7) * len(inside) and chance <= 0.01
    if split.others:
        controls = {split.others(trial) for trial in trials if not split.holds(trial)}
        if all(split.others(trial) in controls for trial in failures):
            return True
    return min(len(failures), len(trials) - len(inside)) >= 2 and chance <= 0.17


def _splits(failures: list[_Trial]) -> Iterator[_Split]:
    first = failures[0]
    halves = [half for half in _HALVES if any(trial.dtype == half for trial in failures)]
    yield _Split(
        "half_types",
        f"in {' or '.join(halves)} (not float32)",
        lambda t: t.dtype in halves,
        lambda t: (t.shapes, t.params, t.soc),
    )
    for key, value in first.settings.items():
        yield _parameter_split(key, value)
    for tile in _TILES:
        yield from _alignment_splits(tile)
    yield from _size_splits(failures, "elements", lambda t: t.elements)
    yield from _size_splits(failures, "columns", lambda t: t.dims[0][-1])
    yield _Split("one_soc", f"for {first.soc}", lambda t: t.soc == first.soc, lambda t: t.case_id)
    yield _Split("one_device", f"on {first.device_id}", lambda t: t.device_id == first.device_id)


def _parameter_split(key: str, value: str) -> _Split:
    return _Split(
        "one_parameter",
        f"with {key} = {value}",
        lambda t: t.settings.get(key) == value,
        lambda t: (
            t.dtype,
            t.shapes,
            t.soc,
            frozenset(t.settings.items() - {(key, t.settings.get(key))}),
        ),
    )


def _alignment_splits(tile: int) -> Iterator[_Split]:
    measures: dict[str, Callable[[_Trial], list[int]]] = {
        "a last dimension": lambda t: t.dims[0][-1:],
        "an element count": lambda t: [t.elements],
        "a dimension": lambda t: [n for shape in t.dims for n in shape[-2:] if n > 1],
    }

    def split(name: str) -> _Split:
        return _Split(
            "unaligned_shapes",
            f"with {name} that is no multiple of {tile}",
            lambda t: any(length % tile for length in measures[name](t)),
        )

    return map(split, measures)


def _size_splits(failures: list[_Trial], unit: str, size: Callable[[_Trial], int]) -> list[_Split]:
    least, most = min(map(size, failures)), max(map(size, failures))
    return [
        _Split("small_shapes", f"of at most {most:,} {unit}", lambda t: size(t) <= most),
        _Split("large_shapes", f"of at least {least:,} {unit}", lambda t: size(t) >= least),
    ]


def _flattened(params: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in params.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value)
