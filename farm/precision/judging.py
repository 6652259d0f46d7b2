"""From a case's outputs and their references to its verdict."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farm.outcome import Accuracy, Outcome, Status
from farm.precision.rule import PrecisionType, Rule
from farm.tensors.dtypes import cast

_EXACT = (PrecisionType.MOVE, PrecisionType.CAST, PrecisionType.COMPUTE_INTEGER)
_FUSED = (PrecisionType.VECTOR_FUSION, PrecisionType.CV_FUSION)
_PLAIN_LIMITS = {torch.float16: 2**-8, torch.bfloat16: 2**-7, torch.float32: 2**-11}
_FUSED_LIMITS = {torch.float16: 2**-9, torch.bfloat16: 2**-7, torch.float32: 2**-12}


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
    """
    worst = 0.0 if len(actual) == len(expected) else 2.0
    for a, g, rule, dtype in zip(actual, expected, rules, dtypes, strict=False):
        if (a.shape, a.dtype) != (g.shape, dtype):
            reason = f"got {a.dtype}{list(a.shape)}, expected {dtype}{list(g.shape)}"
            return Outcome(Status.FAILED, reason, accuracy=Accuracy(rule.method, 2.0))
        limits = _FUSED_LIMITS if rule.precision_type in _FUSED else _PLAIN_LIMITS
        limit = 0 if rule.precision_type in _EXACT else limits.get(dtype, 0)
        a, rounded, g = (cast(t, torch.float64) for t in (a, cast(g, dtype), g))
        differs = (a != rounded) & ~(a.isnan() & rounded.isnan())
        allowed = limit * g.abs().clamp(min=1)
        if rule.precision_type is PrecisionType.COMPUTE_QUANT and dtype == torch.int8:
            allowed += 1
        if differs.any():
            worst = max(worst, ((a - g).abs() / allowed)[differs].nan_to_num(2, 2).max().item())
    status = Status.PASSED if worst <= 1 else Status.FAILED
    return Outcome(
        status, None if worst <= 1 else f"error ratio {worst:.3g}", accuracy=Accuracy("atb", worst)
    )
