"""The signatures of a wrong output, each with its likely cause and the step that tests it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from farm.enums import StrEnum


class Category(StrEnum):
    COMPLETE = "complete miscalculation"
    PRECISION = "precision error"
    BOUNDARY = "boundary problem"


class Advice(NamedTuple):
    category: Category
    cause: str
    next_step: str


SIGNATURES = {
    "all_zero": Advice(
        Category.COMPLETE,
        "Nothing reached the output: the kernel was not launched, a copy is missing, or a "
        "pipeline ran ahead of its data.",
        "Pair each SetFlag with its WaitFlag around the copies in and out, and check the launch.",
    ),
    "all_nan": Advice(
        Category.COMPLETE,
        "A step that every element passes through gives NaN, such as 0/0 or a negative's root.",
        "Go through the epilogue's divisions, roots and logarithms.",
    ),
    "all_inf": Advice(
        Category.COMPLETE,
        "A value that every element shares overflowed or was divided by zero.",
        "Work out the largest value of each intermediate, and check the divisors.",
    ),
    "overflow": Advice(
        Category.PRECISION,
        "An intermediate outgrew its type (65504 in float16), as long sums, squares and exp do.",
        "Narrow the inputs' range to confirm, then keep the intermediates in float32.",
    ),
    "scaled": Advice(
        Category.COMPLETE,
        "A scale was dropped, applied twice or inverted, perhaps in dequantisation.",
        "Set the inputs and scales to 1 (`farm replay --probe`) and read the factor off.",
    ),
    "offset": Advice(
        Category.COMPLETE,
        "A bias or zero point was dropped or added twice, or a sum did not start from zero.",
        "Set the inputs to 1 (`farm replay --probe`), and compare the offset with the bias.",
    ),
    "transposed": Advice(
        Category.COMPLETE,
        "Row-major and column-major order are mixed up.",
        "Compare the layout that the kernel writes with the one that the reference assumes.",
    ),
    "tail": Advice(
        Category.BOUNDARY,
        "The last, partial tile has the wrong mask, offset or padding, or an unaligned copy.",
        "Try an aligned shape (`farm replay --probe`), and copy tails with DataCopyPad.",
    ),
    "blocks": Advice(
        Category.BOUNDARY,
        "Some tiles were skipped, misplaced, or read before another core had written them.",
        "Check how tiles are dealt to cores and the flags between cores; then swap out one "
        "stage at a time (`farm replay --provider A --provider B`).",
    ),
    "garbage": Advice(
        Category.COMPLETE,
        "The kernel read uninitialised memory or the wrong address, or computes another formula.",
        "Rebuild with clean caches; then check synchronisation, the workspace and the offsets.",
    ),
    "sparse": Advice(
        Category.PRECISION,
        "Rounding or cancellation at particular values, or the accuracy of one instruction.",
        "See what the worst elements have in common, and try float32 (`farm replay --probe`).",
    ),
    "accumulation": Advice(
        Category.PRECISION,
        "Sums or other intermediates are kept in a type narrower than float32.",
        "Accumulate in float32; if it already does, check how partial sums cross tiles.",
    ),
    "wrong_shape": Advice(
        Category.COMPLETE,
        "The operator and the reference infer different shapes.",
        "Check shape inference for these parameters, with kept and squeezed dimensions.",
    ),
}

UNKNOWN_CAUSE = "No known signature fits."
UNKNOWN_STEP = (
    "Rule out a wrong reference and a stale build, then make the case small "
    "(`farm replay --shrink`)."
)


@dataclass(frozen=True)
class Diagnosis:
    signature: str | None
    evidence: str
    advice: Advice
    picture: dict[str, Any] | None = None
    """`worst_elements` and `error_map`, where values could be compared."""

    @property
    def category(self) -> str:
        return self.advice.category.value

    def details(self) -> dict[str, Any]:
        words = {"cause": self.advice.cause, "next_step": self.advice.next_step}
        return {"evidence": self.evidence, **words, **(self.picture or {})}
