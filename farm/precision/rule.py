"""Which comparison applies to an output."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from farm.enums import StrEnum


class PrecisionType(StrEnum):
    """ATB's classes of operator, each with its own tolerances."""

    MOVE = "MOVE"
    CAST = "CAST"
    COMPUTE_INTEGER = "COMPUTE_INTEGER"
    COMPUTE_FLOAT = "COMPUTE_FLOAT"
    COMPUTE_FLOAT_HIGH_PRECISION = "COMPUTE_FLOAT_HIGH_PRECISION"
    COMPUTE_QUANT = "COMPUTE_QUANT"
    VECTOR_FUSION = "VECTOR_FUSION"
    CV_FUSION = "CV_FUSION"


@dataclass(frozen=True)
class Rule:
    method: str = "atb"
    options: Mapping[str, float | str] = field(default_factory=dict)
    """The method's own options, such as `rtol`."""
    precision_type: PrecisionType = PrecisionType.COMPUTE_FLOAT
    reduction: int | None = None
    """How many terms each element sums. Longer sums get wider tolerances."""
