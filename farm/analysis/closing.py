"""How a regression closes without recovering: it is accepted, it is known, or it lapses."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from farm.analysis import policy
from farm.analysis.changes import Change, ChangeState
from farm.analysis.detecting import Detection
from farm.analysis.detectors.exact import errors_differ
from farm.analysis.history import History
from farm.analysis.restarts import Restarts
from farm.measures import ERROR, Measure
from farm.outcome import BLAMED
from farm.store.acceptances import Acceptance
from farm.store.runs import Run, State

SUBJECT = ("track", "kind", "unit", "case_id", "soc", "target_soc", "provider")
"""The fields that an acceptance and the change that it covers have in common."""


class Closing:
    def __init__(self, history: History, restarts: Restarts, given: Iterable[Acceptance]) -> None:
        self._history = history
        self._restarts = restarts
        self._lapsed_before = lapsed_before(history.runs)
        self._acceptances = defaultdict(list)
        for acceptance in given:
            self._acceptances[subject(acceptance)].append(acceptance)

    def applied(self, change: Change, detection: Detection) -> Change:
        """Returns an open change as it is, or else in the state that closes it."""
        for acceptance in reversed(self._acceptances.get(subject(change), [])):
            in_time = self._was_seen(acceptance, change, detection)
            if in_time and self._is_as_seen(acceptance, change, detection):
                return accepted(change, acceptance)
        history, measure, last_row = self._history, detection.measure, int(detection.rows[-1])
        verdict = history.last_verdict(last_row)
        known = history.columns.text("known_failure", verdict)
        if known and (measure is None or (measure.is_error and not history.passed[verdict])):
            return replace(change, state=ChangeState.ACCEPTED, note=f"known failure: {known}")
        if measure and (restart := self._restarts.that_ended(measure, last_row)):
            closed_at, note = restart.run.started_at, f"restarted: {restart.difference}"
            return replace(change, state=ChangeState.LAPSED, closed_at=closed_at, note=note)
        # A case that still runs but gives no value, as on a busy card, has not gone away.
        if measure and self._restarts.is_latest(measure, last_row):
            last_row = verdict
        if history.run_of[last_row] < self._lapsed_before:
            return replace(change, state=ChangeState.LAPSED)
        return change

    def _was_seen(self, acceptance: Acceptance, change: Change, detection: Detection) -> bool:
        """Says whether the change may have begun within the time that the acceptance is for."""
        history, last_good = self._history, detection.rows[detection.point.at - 1]
        if history.runs[history.run_of[last_good]].started_at >= acceptance.until:
            return False
        # A case has only one open change of status, so that needs no lower bound.
        return detection.measure is None or acceptance.since <= change.started_at

    def _is_as_seen(self, acceptance: Acceptance, change: Change, detection: Detection) -> bool:
        """Says whether the change has stayed at the level that was accepted."""
        measure, point, rows, values = detection
        if measure is None and change.latest in BLAMED and acceptance.status not in _FAILURES:
            return False
        if acceptance.level is None:
            return True
        if measure is None:
            error = self._history.columns.numbers(ERROR.column)[rows[-1]]
            return math.isnan(error) or not _is_worse(ERROR, error, acceptance.level, 0)
        # The level of a creeping error is brought up to date only after each large rise.
        level = values[-1] if measure.is_error and point.evidence == "creep" else change.after
        return not _is_worse(measure, float(level), acceptance.level, point.noise)


_FAILURES = {*BLAMED, None}
"""An acceptance that names no status was written when only a failure was a regression."""


def _is_worse(measure: Measure, value: float, level: float, noise: float) -> bool:
    value, level = measure.as_cost(value), measure.as_cost(level)
    if measure.is_error:
        return value > level and errors_differ(value, level)
    if measure.detector == "noisy":
        return bool(value > level * (1 + max(policy.SMALLEST_SLOWDOWN, 2 * noise)))
    return value > level and not math.isclose(value, level)


def subject(of: Change | Acceptance) -> tuple[str | None, ...]:
    return tuple(getattr(of, name) for name in SUBJECT)


def accepted(change: Change, acceptance: Acceptance) -> Change:
    return replace(
        change,
        state=ChangeState.ACCEPTED,
        note=acceptance.note,
        closed_at=acceptance.accepted_at,
        accepted_by=acceptance.accepted_by,
    )


def lapsed_before(runs: Sequence[Run]) -> int:
    """Returns a place in `runs`. A case that was last run before it is no longer being run.

    A sweep of chosen cases says nothing about the others, so it does not count.
    """
    whole = [
        place
        for place, run in enumerate(runs)
        if run.state is State.COMPLETE and (run.imported or not run.narrowed)
    ]
    if len(whole) < policy.LAPSE_RUNS:
        return 0
    horizon = runs[whole[-1]].started_at - policy.LAPSE_TIME
    return min(whole[-policy.LAPSE_RUNS], sum(run.started_at < horizon for run in runs))
