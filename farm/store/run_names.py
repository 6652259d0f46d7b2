"""Naming a run by its commit or by one of its labels."""

from collections.abc import Sequence

from farm.errors import FarmError
from farm.store.runs import Run
from farm.versions import DIRTY

PREFIXES = ("commit:", "label:")

EXPERIMENT_LABEL = "experiment"
"""The runs that hold the rounds of a comparison or a bisection have this label.

Its value is their id.
"""

_SHORT_HASH = 7


def labelled(runs: Sequence[Run], name: str, track: str) -> Run:
    """Returns the latest run that `commit:SHA` or `label:K=V` names, of `track` if it has one."""
    prefix, _, wanted = name.partition(":")
    key, sign, value = ("commit", "=", wanted) if prefix == "commit" else wanted.partition("=")
    if not (key and sign and value):
        raise FarmError(f"{name!r} names no run; write commit:SHA or label:KEY=VALUE")
    # The rounds of an experiment hold only some rows, so they must not stand in for a sweep.
    runs = [run for run in runs if key == EXPERIMENT_LABEL or EXPERIMENT_LABEL not in run.labels]
    matches = _is_commit if prefix == "commit" else str.__eq__
    found = [run for run in runs if key in run.labels and matches(run.labels[key], value)]
    if not found:
        known = list(dict.fromkeys(run.labels[key] for run in runs[::-1] if key in run.labels))
        hint = f"the latest have {', '.join(known[:3])}" if known else f"none has a {key}"
        raise FarmError(f"no run has the {key} {value!r}; {hint}")
    values = sorted({run.labels[key] for run in found}, key=len)
    if not all(matches(values[-1], each) for each in values):
        raise FarmError(f"{name!r} may be any of {', '.join(values)}; give more of the hash")
    return ([run for run in found if run.track == track] or found)[-1]


def _is_commit(label: str, typed: str) -> bool:
    """Either hash may be cut short. A build with uncommitted changes is another commit."""
    if label.endswith(DIRTY) != typed.endswith(DIRTY):
        return False
    label, typed = (text.removesuffix(DIRTY).lower() for text in (label, typed))
    if label.strip("0123456789abcdef"):
        return label == typed
    return label.startswith(typed) or (len(label) >= _SHORT_HASH and typed.startswith(label))
