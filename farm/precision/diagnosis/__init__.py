"""Names the pattern in a wrong output. It is better to give no name than a wrong one."""

import math
from typing import Any

import numpy as np

from farm.precision.comparison import Comparison, Tally
from farm.precision.diagnosis import regions, relations, values
from farm.precision.diagnosis.advice import (
    SIGNATURES,
    UNKNOWN_CAUSE,
    UNKNOWN_STEP,
    Advice,
    Category,
    Diagnosis,
)
from farm.precision.diagnosis.error_profile import ErrorProfile
from farm.precision.pairs import Pair
from farm.precision.rule import Rule

__all__ = ["Diagnosis", "diagnose", "shown", "unfit", "wrong_shape"]

# The first that finds its evidence gives the name, so the more particular come first.
_DETECTORS = (
    ("all_zero", values.all_zero),
    ("all_nan", values.all_nan),
    ("all_inf", values.all_inf),
    ("scaled", relations.scaled),
    ("offset", relations.offset),
    ("transposed", relations.transposed),
    ("tail", regions.tail),
    ("accumulation", values.accumulation),
    ("accumulation", relations.row_sums),
    ("garbage", values.garbage),
    ("overflow", values.infinities),
    ("blocks", regions.blocks),
    ("overflow", values.huge_values),
    ("tail", regions.thin_tail),
    ("blocks", regions.one_run),
    ("sparse", values.sparse),
)


def diagnose(pair: Pair, comparison: Comparison, tally: Tally, rule: Rule) -> Diagnosis:
    """Makes one more pass over the output, and then works on samples of a fixed size."""
    profile = ErrorProfile(pair, tally, exact=comparison.rounds, reduction=rule.reduction)
    picture = {"worst_elements": _worst_elements(pair, tally), "error_map": profile.error_map()}
    if not profile.wrong:
        advice = Advice(
            Category.PRECISION,
            "The method asks for more than the dtype can give, or is undefined for these values.",
            "Check that the method and its tolerances suit this output.",
        )
        return Diagnosis(None, "No value is further off than rounding explains.", advice, picture)
    for signature, detect in _DETECTORS:
        if evidence := detect(profile):
            return Diagnosis(signature, evidence, SIGNATURES[signature], picture)
    slight = profile.wrong < 0.1 * profile.elements or (
        not tally.strays and np.median(profile.faults.relative) < 0.05
    )
    category = Category.PRECISION if slight else Category.COMPLETE
    evidence = f"{profile.wrong:,} of {profile.elements:,} elements are off by more than rounding"
    evidence += f"; {profile.nans:,} of them are NaN." if profile.nans else "."
    return Diagnosis(None, evidence, Advice(category, UNKNOWN_CAUSE, UNKNOWN_STEP), picture)


def wrong_shape(output: int, actual: tuple[int, ...], expected: tuple[int, ...]) -> Diagnosis:
    evidence = f"output {output} has the shape {list(actual)}, not {list(expected)}"
    return Diagnosis("wrong_shape", evidence, SIGNATURES["wrong_shape"])


def unfit(evidence: str) -> Diagnosis:
    """Diagnoses outputs of the wrong number or type."""
    advice = Advice(
        Category.COMPLETE,
        "The operator does not return what the case declares.",
        "Compare the outputs' number and dtypes with the case's, and look for a missing cast.",
    )
    return Diagnosis(None, evidence, advice)


def shown(value: Any) -> str:
    """Returns a number as text, since JSON has no NaN, Inf or complex numbers and rounds large
    integers.
    """
    if np.iscomplexobj(value):
        return f"{complex(value):.8g}"
    whole = math.isfinite(value) and 1e8 <= abs(value) < 2**64 and value == np.trunc(value)
    return str(int(value)) if whole else f"{float(value):.8g}"


def _worst_elements(pair: Pair, tally: Tally) -> list[dict[str, Any]]:
    block = pair.at(np.array([element.position for element in tally.worst]))
    return [
        {
            "index": list(pair.index(element.position)),
            "actual": shown(actual),
            "expected": shown(expected),
            "error": shown(error),
        }
        for element, actual, expected, error in zip(tally.worst, *block[:3], strict=True)
    ]
