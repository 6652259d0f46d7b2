"""An operator's examples as calls, in each combination of dtypes that it takes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from farm.authoring.calls import OperatorCall, RuleCheck
from farm.cases.inputs import Input
from farm.cases.specs import DType, TensorSpec
from farm.errors import Unsupported
from farm.operators import rules
from farm.operators.base import Example, Operator
from farm.operators.checks import Refusal
from farm.operators.signature import SignatureSlot
from farm.operators.status import Stage
from farm.socs import Soc

SMALL = (6, 96)
"""Rows and width that suit most alignments and equal no other dimension by chance."""


def samples(kind: type[Operator], rows: int, width: int, socs: Sequence[Soc]) -> list[OperatorCall]:
    """Returns calls that are named after their examples.

    The rules may refuse some, for their size or on one SoC.
    """
    return [
        call for example in kind.examples(rows, width) for call in calls_of(kind, example, socs)
    ]


def calls_of(kind: type[Operator], example: Example, socs: Sequence[Soc]) -> Iterator[OperatorCall]:
    """Yields a call for each signature.

    If the parameters are refused, there is none, and float16 is used.
    """
    found: dict[tuple[SignatureSlot, ...], None] = {}
    for soc in socs:
        with suppress(Refusal, Unsupported):
            signatures = rules.create(kind, example.params, soc).signatures()
            found |= {s.inputs: None for s in signatures if len(s.inputs) == len(example.shapes)}
    for slots in found or [(SignatureSlot(DType.FLOAT16),) * len(example.shapes)]:
        inputs = tuple(_input(example, index, slot) for index, slot in enumerate(slots))
        yield OperatorCall(kind, example.params, inputs, name=example.name)


def _input(example: Example, index: int, slot: SignatureSlot) -> Input:
    low, high = example.ranges.get(index, (-4, 4) if "int" in slot.dtype else (-1, 1))
    spec = TensorSpec(slot.dtype, tuple(example.shapes[index]), slot.format)
    return Input(spec, low=low, high=high)


def completed(call: OperatorCall, socs: Sequence[Soc]) -> OperatorCall | None:
    """Returns the call with its real inputs and outputs, as on the first SoC that accepts it, if
    one does.
    """
    for soc in socs:
        with suppress(Unsupported):
            verdict = call.verdict(soc)
            if not verdict.broken:
                return replace(call, inputs=verdict.inputs, outputs=verdict.inferred)
    return None


def checks_of(kind: type[Operator], socs: Sequence[Soc]) -> set[RuleCheck]:
    """Returns the checks that the examples meet on these SoCs, except those that bar only other
    SoCs.
    """
    applied: set[RuleCheck] = set()
    broken: dict[Soc, set[RuleCheck | None]] = {soc: set() for soc in Soc}
    for call, soc in product(samples(kind, *SMALL, socs), Soc):
        with suppress(Unsupported):
            verdict = call.verdict(soc, None if soc in socs else Stage.CREATE)
            broken[soc].add(verdict.broken)
            applied.update(verdict.applied if soc in socs else ())
    gates = set().union(*broken.values()).difference(*(broken[soc] for soc in socs))
    return applied - gates
