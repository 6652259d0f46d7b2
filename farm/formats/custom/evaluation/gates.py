"""CAKE2's three rules for passing, as comparisons of ours."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farm.formats.custom.job import Gate
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import Rule
from farm.precision.scale import Scale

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
    rules = [_rule(gate, dtype, quantized) for dtype in dtypes]
    third_party = plain if gate.rule == "C" else None
    outcome = judge(answer, golden, rules, dtypes=dtypes, third_party=third_party)
    if outcome.status is not Status.PASSED:
        return outcome
    spared = bool(outcome.accuracy and outcome.accuracy.bad_elements)
    for index, each in enumerate(zip(golden, rules, dtypes, strict=True)):
        scale = Scale(*each, third_party is not None)
        noise = 2 * scale.distance(plain[index])
        if excess := scale.excess(answer[index], spared=spared, noise=noise):
            return excess.failing(outcome, index, answer)
    return outcome


def _rule(gate: Gate, dtype: torch.dtype, quantized: bool) -> Rule:
    if not (dtype.is_floating_point or dtype.is_complex):
        return Rule("quant" if quantized and dtype in (torch.int8, torch.uint8) else "binary")
    if gate.rule == "C":
        return Rule("cross_check", {"level": "L0", "floor": 1e-7})
    rtol = atol = gate.tolerance or _TOLERANCES.get(dtype, _OTHER_TOLERANCE)
    # A hair less, because the rate must be exceeded and not only reached.
    spared = (1 - gate.match_rate) * (1 - 1e-9) if gate.rule == "A" else 0
    return Rule("close", {"rtol": rtol, "atol": atol, "ptol": spared})
