"""Compares a case's outputs with their references, and gives its verdict."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from farm.errors import FarmError
from farm.outcome import Accuracy, Outcome, Status
from farm.precision import diagnosis
from farm.precision.comparison import Comparison, Criterion, Tally
from farm.precision.methods import Method, Output, configured, named
from farm.precision.pairs import Pair, is_dense, slabs
from farm.precision.rule import Rule
from farm.precision.scanning import scan
from farm.tensors.dtypes import HIFLOAT8, dtype_name, raw_bytes

_EVERY_ELEMENT = 2.0
"""The error ratio of a mismatch that affects them all."""
_SHORT_HASH = 16


class _Scanned(NamedTuple):
    output: int
    pair: Pair
    comparison: Comparison
    tally: Tally
    decisive: Criterion | None
    ratio: float


@np.errstate(all="ignore")
def judge(
    actual: Sequence[Tensor],
    expected: Sequence[Tensor],
    rules: Sequence[Rule],
    *,
    dtypes: Sequence[torch.dtype],
    third_party: Sequence[Tensor] | None = None,
) -> Outcome:
    """All tensors are on the host. `rules` and `dtypes` have one item for each expected output.

    An expected tensor may be wider than its output, whose own dtype is the one in `dtypes`.
    Raises FarmError where a rule cannot be applied, which is no fault of the outputs.
    """
    if not actual and not expected:
        return Outcome(Status.ERROR, "nothing to compare: there is no output and no reference")
    comparisons, texts = [], []
    for reference, rule, dtype in zip(expected, rules, dtypes, strict=True):
        comparisons.append(comparison_for(rule, dtype, reference.shape, third_party is not None))
        texts.append(f"{named(rule.method).name}: {comparisons[-1].text}")
    text = "; ".join(dict.fromkeys(texts))
    if unfit := _unfit(actual, expected, dtypes, text):
        return unfit
    scans = [
        _scan(index, actual[index], expected[index], third_party, comparison)
        for index, comparison in enumerate(comparisons)
    ]
    worst = max(scans, key=lambda scanned: (scanned.ratio, scanned.pair.elements > 0))
    accuracy = _accuracy(text, scans, worst)
    if worst.ratio <= 1:
        return Outcome(Status.PASSED, accuracy=accuracy)
    found = diagnosis.diagnose(worst.pair, worst.comparison, worst.tally, rules[worst.output])
    return _diagnosed(_reason(worst, accuracy), accuracy, found, actual)


def comparison_for(
    rule: Rule, dtype: torch.dtype, shape: tuple[int, ...], has_third_party: bool
) -> Comparison:
    method = _method(named(rule.method), tuple(rule.options.items()))
    output = Output(dtype_name(dtype), shape, rule.precision_type, rule.reduction, has_third_party)
    return method.comparison(output)


def failed(
    outcome: Outcome, reason: str, ratio: float = _EVERY_ELEMENT, outputs: Sequence[Tensor] = ()
) -> Outcome:
    """Makes the outcome a failure, however close the standard found the outputs."""
    accuracy = outcome.accuracy and replace(
        outcome.accuracy,
        error_ratio=max(ratio, outcome.accuracy.error_ratio),
        output_hash=hash_of_bits(outputs)[:_SHORT_HASH]
        if outputs
        else outcome.accuracy.output_hash,
    )
    reason = "; ".join(filter(None, [reason, outcome.reason]))
    return replace(outcome, status=Status.FAILED, reason=reason, accuracy=accuracy)


@lru_cache(maxsize=256)
def _method(kind: type[Method], options: tuple[tuple[str, float | str], ...]) -> Method:
    return configured(kind.name, dict(options))


def _unfit(
    actual: Sequence[Tensor], expected: Sequence[Tensor], dtypes: Sequence[torch.dtype], text: str
) -> Outcome | None:
    """Returns the verdict where the outputs' values cannot even be compared."""
    if len(actual) != len(expected):
        index, found = None, diagnosis.unfit(f"{len(actual)} outputs, not {len(expected)}")
    else:
        for index, (got, due, dtype) in enumerate(zip(actual, expected, dtypes, strict=True)):
            if not is_dense(got):
                found = diagnosis.unfit(f"output {index} is not a dense tensor")
            elif got.shape != due.shape:
                found = diagnosis.wrong_shape(index, tuple(got.shape), tuple(due.shape))
            elif got.dtype != dtype:
                names = f"{dtype_name(got.dtype)}, not {dtype_name(dtype)}"
                found = diagnosis.unfit(f"output {index} has the dtype {names}")
            else:
                continue
            break
        else:
            return None
    elements = sum(tensor.numel() for tensor in expected)
    bad = elements if index is None else expected[index].numel()
    accuracy = Accuracy(text, _EVERY_ELEMENT, elements, bad, worst_output=index)
    return _diagnosed(found.evidence, accuracy, found, actual)


def _scan(
    index: int,
    actual: Tensor,
    expected: Tensor,
    third_party: Sequence[Tensor] | None,
    comparison: Comparison,
) -> _Scanned:
    witness = None
    if comparison.uses_third_party:
        if index >= len(third_party or ()):
            raise FarmError(f"the comparison needs a third party's output {index}, and has none")
        assert third_party is not None
        witness = third_party[index]
        if witness.shape != expected.shape:
            raise FarmError(f"the third party's output {index} has the shape {list(witness.shape)}")
    pair = Pair(actual, expected, witness, rounds=comparison.rounds)
    tally, criteria = scan(pair, comparison)
    ratio, decisive = max([(c.ratio, c) for c in criteria], default=(0.0, None))
    return _Scanned(index, pair, comparison, tally, decisive, ratio)


def _accuracy(text: str, scans: Sequence[_Scanned], worst: _Scanned) -> Accuracy:
    elements = sum([scanned.tally.elements for scanned in scans])
    if not worst.tally.worst:
        return Accuracy(text, worst.ratio, elements)
    element = worst.tally.worst[0]
    return Accuracy(
        text,
        worst.ratio,
        elements,
        sum([scanned.tally.bad for scanned in scans]),
        element.error if math.isfinite(element.error) else None,
        worst.output,
        worst.pair.index(element.position),
    )


def _reason(worst: _Scanned, accuracy: Accuracy) -> str:
    tally, criterion = worst.tally, worst.decisive
    assert criterion is not None
    parts = [f"{tally.bad:,} of {tally.elements:,} elements are bad"] if tally.bad else []
    if criterion.allowed:
        parts.append(f"{criterion.name} is {criterion.measured:.4g}, limit {criterion.allowed:.4g}")
    elif not tally.bad:
        parts.append(f"{criterion.name}: {criterion.measured:.4g}")
    if tally.strays:
        parts.append(f"{tally.strays:,} disagree on NaN or Inf")
    element = worst.pair.at(np.array([tally.worst[0].position]))
    got, due = (diagnosis.shown(values[0]) for values in (element.actual, element.expected))
    parts.append(f"at {list(accuracy.worst_index or ())} got {got}, expected {due}")
    return f"output {worst.output}: {'; '.join(parts)}"


def _diagnosed(
    reason: str, accuracy: Accuracy, found: diagnosis.Diagnosis, actual: Sequence[Tensor]
) -> Outcome:
    accuracy = replace(
        accuracy,
        diagnosis=found.signature,
        diagnosis_class=found.category,
        output_hash=hash_of_bits(actual)[:_SHORT_HASH],
    )
    return Outcome(Status.FAILED, reason, accuracy=accuracy, details=found.details())


def hash_of_bits(tensors: Sequence[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in filter(is_dense, tensors):
        codes = tensor.view(torch.uint8) if tensor.dtype == HIFLOAT8 else tensor
        for (part,) in slabs([codes], 1 << 20):
            digest.update(raw_bytes(part).numpy().data)
    return digest.hexdigest()
