"""Whether a row is worse on one build than on another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import median

from farm.analysis.changes import ChangeKind, movement
from farm.analysis.detectors.exact import errors_differ
from farm.builds import intervals
from farm.builds.questions import Observation, Question, Rounds, Steps, TargetRow
from farm.measures import LATENCY, MEASURES, Measure
from farm.outcome import BLAMED, NOT_RUN, TESTED, Status
from farm.store.experiments import PairVerdict

TRIES = 5
"""The fresh processes of each build in which a difference of status or precision must show."""

ENDS = "ends"
"""The purpose of the questions with which a comparison begins."""


@dataclass(frozen=True)
class Strictness:
    threshold: float
    """The share by which a latency must move."""
    risk: float
    """The chance that one end of one latency's interval is wrong."""
    may_go_on: Callable[[], bool] = lambda: True
    """Says whether there is time for a further look at a latency."""


@dataclass(frozen=True)
class Judgement:
    measure: Measure | None
    """None stands for the status."""
    verdict: PairVerdict
    before: float | str | None = None
    after: float | str | None = None
    interval: intervals.Interval | None = None
    rounds: int = 1
    note: str | None = None

    @property
    def kind(self) -> ChangeKind:
        return ChangeKind.of(self.measure)

    @property
    def change(self) -> str:
        if self.interval and self.interval.high < math.inf:
            ratio, low, high = (f"{value - 1:+.1%}" for value in self.interval)
            return f"{ratio} ({low} to {high}) from {self.before:.4g} us"
        if self.before is None and self.after is None:
            return ""
        return movement(self.before, self.after, self.measure.unit if self.measure else None)


def judge_row(row: TargetRow, a: str, b: str, criteria: Strictness) -> Steps[list[Judgement]]:
    """Judges the status, and then each measure. A row that runs on neither build gets nothing."""
    ((old, new),) = yield Question(row, (a, b), ENDS)
    if {old.status, new.status} <= NOT_RUN:
        return []
    judgements = [(yield from judge(row, None, a, b, criteria))]
    if old.status is new.status and judgements[0].verdict is PairVerdict.SAME:
        passed = new.status is Status.PASSED
        for measure in MEASURES.values():
            has_it = measure.name in old.figures or measure.name in new.figures
            counts = passed or (measure.is_error and not new.known_failure)
            if has_it and counts and (measure is LATENCY or measure.detector != "noisy"):
                judgements.append((yield from judge(row, measure, a, b, criteria)))
    return judgements


def judge(
    row: TargetRow,
    measure: Measure | None,
    a: str,
    b: str,
    criteria: Strictness,
    purpose: str = ENDS,
) -> Steps[Judgement]:
    if measure is LATENCY:
        return (yield from _judge_latency(row, a, b, criteria, purpose))
    ((old, new),) = yield Question(row, (a, b), purpose)
    first = judge_once(measure, old, new)
    if first.verdict in (PairVerdict.SAME, PairVerdict.INCONCLUSIVE):
        return first
    olds, news = zip(*(yield Question(row, (a, b), purpose, TRIES)), strict=True)
    first = replace(first, rounds=TRIES)
    if all(judge_once(measure, *pair).verdict is first.verdict for pair in product(olds, news)):
        return first
    if measure and measure.is_error:
        # A kernel that sums in no fixed order has an error that moves.
        largest = (max(side, key=lambda each: _cost(measure, each)) for side in (olds, news))
        if (of_largest := judge_once(measure, *largest)).verdict is PairVerdict.SAME:
            return replace(of_largest, rounds=TRIES, note="the error varies between processes")
    note = f"the difference did not show in each of {TRIES} fresh processes"
    return replace(first, verdict=PairVerdict.INCONCLUSIVE, note=note)


def judge_once(measure: Measure | None, old: Observation, new: Observation) -> Judgement:
    """Compares one observation of each build, by its status or by a measure that repeats."""
    if measure is None:
        verdict, note = _status_verdict(old, new)
        return Judgement(None, verdict, old.status.value, new.status.value, note=note)
    if not all(measure.name in each.figures for each in (old, new)):
        return Judgement(measure, PairVerdict.INCONCLUSIVE, note="only one build has this figure")
    (before, basis), (after, new_basis) = (each.figures[measure.name] for each in (old, new))
    if basis != new_basis:
        note = "the two builds were compared with different references or tolerances"
        return Judgement(measure, PairVerdict.INCONCLUSIVE, before, after, note=note)
    verdict = PairVerdict.SAME
    if errors_differ(before, after) if measure.is_error else before != after:
        rose = _cost(measure, new) > _cost(measure, old)
        verdict = PairVerdict.WORSE if rose else PairVerdict.BETTER
    return Judgement(measure, verdict, before, after)


def ratios_of(rounds: Rounds) -> list[float] | None:
    """Returns the second build's latency over the first's, unless a round could not be timed."""
    if not all(each.samples_us and min(each.samples_us) > 0 for pair in rounds for each in pair):
        return None
    return [intervals.round_ratio(old.samples_us, new.samples_us) for old, new in rounds]


def _cost(measure: Measure, observation: Observation) -> float:
    value = observation.figures.get(measure.name)
    return float(measure.as_cost(value[0])) if value else math.inf


def _status_verdict(old: Observation, new: Observation) -> tuple[PairVerdict, str | None]:
    if new.status is Status.PASSED:
        return PairVerdict.SAME if old.status is Status.PASSED else PairVerdict.BETTER, None
    if new.status in BLAMED and (new.known_failure or old.status in BLAMED):
        return PairVerdict.SAME, "a known failure" if new.known_failure else "it fails on both"
    if old.status is Status.PASSED or (new.status in BLAMED and old.status in NOT_RUN):
        return PairVerdict.WORSE, new.reason
    if old.status is new.status and new.status in NOT_RUN:
        return PairVerdict.SAME, new.reason
    return PairVerdict.INCONCLUSIVE, (old if new.status in TESTED else new).reason


def _judge_latency(
    row: TargetRow, a: str, b: str, criteria: Strictness, purpose: str
) -> Steps[Judgement]:
    slower, faster = 1 + criteria.threshold, 1 / (1 + criteria.threshold)
    for count in intervals.looks(criteria.risk):
        rounds = yield Question(row, (a, b), purpose, count, timed=True)
        if (ratios := ratios_of(rounds)) is None:
            note = f"it could not be timed in every round: {_why_untimed(rounds)}"
            return Judgement(LATENCY, PairVerdict.INCONCLUSIVE, rounds=count, note=note)
        found = intervals.interval(ratios, criteria.risk)
        before, after = (_latency(side) for side in zip(*rounds, strict=True))
        judged = Judgement(LATENCY, PairVerdict.SAME, before, after, found, count)
        if found.low > slower:
            return replace(judged, verdict=PairVerdict.WORSE)
        if found.high < faster:
            return replace(judged, verdict=PairVerdict.BETTER)
        if faster <= found.low and found.high <= slower:
            return judged
        if not criteria.may_go_on():
            break
    if found.high < 1:  # It is surely faster, though perhaps by less than the threshold.
        return replace(judged, verdict=PairVerdict.BETTER)
    note = f"after {count} rounds the interval still holds the threshold"
    return replace(judged, verdict=PairVerdict.INCONCLUSIVE, note=note)


def _latency(side: Sequence[Observation]) -> float:
    return median(median(each.samples_us) for each in side)


def _why_untimed(rounds: Rounds) -> str | None:
    untimed = [each for pair in rounds for each in pair if not each.samples_us]
    worst = max(untimed, key=lambda each: list(Status).index(each.status), default=None)
    return worst.reason if worst else "the clock measured no time"
