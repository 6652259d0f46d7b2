"""Hands each line of a history to the detector for its kind of value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from farm.analysis.columns import Floats, Ints
from farm.analysis.detectors import latency
from farm.analysis.detectors.change_point import ChangePoint
from farm.analysis.detectors.exact import detect_errors, detect_exact, errors_differ
from farm.analysis.detectors.status import detect_failures, fold_flapping
from farm.analysis.history import History
from farm.analysis.timings import timings_of
from farm.measures import LATENCY, MEASURES, Measure


class Detection(NamedTuple):
    """A change point, with the rows and the values of the whole line in which it lies."""

    measure: Measure | None
    """This is None for a change of status."""
    point: ChangePoint
    rows: Ints
    values: Floats


def detections(history: History) -> Iterator[Detection]:
    yield from _of_statuses(history)
    for measure in MEASURES.values():
        lines = history.judged(measure)
        for line, points in _DETECTORS[measure.detector](history, measure):
            span = lines.span(line)
            for point in points:
                yield Detection(measure, point, lines.rows[span], lines.values[span])


def _of_statuses(history: History) -> Iterator[Detection]:
    lines = history.verdicts
    for line in lines.varying():
        rows, values = lines.rows[lines.span(line)], lines.values[lines.span(line)]
        for point in detect_failures((~history.passed[rows]).tolist(), _retried(history, rows)):
            yield Detection(None, point, rows, values)


_ChangedLines = Iterator[tuple[int, list[ChangePoint]]]


def _in_errors(history: History, measure: Measure) -> _ChangedLines:
    lines = history.judged(measure)
    for line in lines.varying():
        rows, values = lines.rows[lines.span(line)], lines.values[lines.span(line)]
        if errors_differ(values.min(), values.max()):
            points = detect_errors(values.tolist())
            yield line, fold_flapping(points, len(rows), _retried(history, rows))


def _in_noisy(history: History, measure: Measure) -> _ChangedLines:
    if measure is LATENCY:  # Only a latency has samples and second measurements.
        return latency.detect(*timings_of(history))
    lines = history.judged(measure)
    return latency.detect(measure.as_cost(lines.values), lines.offsets)


def _in_exact(history: History, measure: Measure) -> _ChangedLines:
    lines = history.judged(measure)
    for line in lines.varying():
        yield line, detect_exact(measure.as_cost(lines.values[lines.span(line)]).tolist())


_DETECTORS = {"error": _in_errors, "noisy": _in_noisy, "exact": _in_exact}


def _retried(history: History, rows: Ints) -> list[int]:
    """Returns the places at which a retry changed the verdict."""
    return list(np.flatnonzero(history.flaky[rows]).tolist())
