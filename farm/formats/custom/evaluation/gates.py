"""CAKE2's three rules for passing, as comparisons of ours."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from farm.formats.custom.job import Gate
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import Rule

_TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 1e-2}
_OTHER_TOLERANCE = 1e-5


def compare(
    gate: Gate,
    answer: Sequence[Tensor],
    golden: Sequence[Tensor],
    plain: Sequence[Tensor],
    *,
    quantized: bool,
) -> Outcome:
    """`golden` is the reference in float64. `plain` is the same as it runs on the device."""
    dtypes = [output.dtype for output in plain]
    rules = [_rule(gate, *each, quantized) for each in zip(golden, dtypes, strict=True)]
    third_party = plain if gate.rule == "C" else None
    outcome = judge(answer, golden, rules, dtypes=dtypes, third_party=third_party)
    if outcome.status is not Status.PASSED:
        return outcome
    for index, (got, due, rule) in enumerate(zip(answer, golden, rules, strict=True)):
        if _ends_in_false_zero(got, due, rule):
            reason = f"output {index}: its last element is 0, as if the tail was never written"
            assert outcome.accuracy
            ratio = 1 + outcome.accuracy.bad_elements / outcome.accuracy.elements
            accuracy = replace(outcome.accuracy, error_ratio=ratio, diagnosis="tail")
            return replace(outcome, status=Status.FAILED, reason=reason, accuracy=accuracy)
    return outcome


def _rule(gate: Gate, golden: Tensor, dtype: torch.dtype, quantized: bool) -> Rule:
    if not (dtype.is_floating_point or dtype.is_complex):
        return Rule("quant" if quantized and dtype in (torch.int8, torch.uint8) else "binary")
    if gate.rule == "C":
        return Rule("cross_check", {"level": "L0", "floor": 1e-7})
    rtol = atol = gate.tolerance or _TOLERANCES.get(dtype, _OTHER_TOLERANCE)
    # A hair less, because the rate must be exceeded and not only reached.
    spared = (1 - gate.match_rate) * (1 - 1e-9) if gate.rule == "A" else 0
    sizes = golden.abs().nan_to_num(0, 0)
    if sizes.any() and (sizes * (1 - rtol) > atol).sum() <= spared * sizes.numel():
        # Zeros would pass, so the absolute tolerance shrinks to the output's own scale.
        resolution = torch.finfo(dtype).tiny * torch.finfo(dtype).eps
        atol = max(atol * float(sizes.mean()), resolution)
    return Rule("close", {"rtol": rtol, "atol": atol, "ptol": spared})


def _ends_in_false_zero(got: Tensor, due: Tensor, rule: Rule) -> bool:
    """Rule A spares a few elements. A tail left blank in a zeroed buffer is not what it means."""
    if not (rule.options.get("ptol") and got.numel()) or got.flatten()[-1] != 0:
        return False
    return bool(
        due.flatten()[-1].abs() * (1 - float(rule.options["rtol"])) > float(rule.options["atol"])
    )
