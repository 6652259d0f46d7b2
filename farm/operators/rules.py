"""ATB's stages C, I and S: the checks that all operators share, around each one's own.

Each stage raises Refusal at the first check that does not hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from farm.cases.identity import canonical
from farm.cases.inputs import Input
from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.operators.base import Operator, is_customized
from farm.operators.checks import (
    COUNT,
    DIM,
    DTYPE,
    INI_MATCH,
    PARAM,
    SIZE,
    Refusal,
    note_applied,
    require,
)
from farm.operators.signature import Signature, SignatureSlot
from farm.socs import Soc

_WELL_TYPED = "required parameters are given, each has its JSON type, and rsv is all zero"
_MOST_BYTES = 256 << 30


def create(kind: type[Operator], params: Mapping[str, Any], soc: Soc) -> Operator:
    """Stage C."""
    note_applied(PARAM, _WELL_TYPED)
    try:
        op = kind.model_validate({**canonical(params), "soc": soc, "promoted": False})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise Refusal(PARAM, _WELL_TYPED, f"{key}: {first['msg'].lower()}") from None
    op.check_params()
    return op


def customized(op: Operator, inputs: Sequence[Input]) -> list[Input]:
    """The inputs with the specs that they will really have."""
    specs = op.customize_specs(inputs)
    return [
        replace(tensor, spec=specs[index]) if index in specs and is_customized(tensor) else tensor
        for index, tensor in enumerate(inputs)
    ]


def infer(op: Operator, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
    """Stage I: the outputs' specs."""
    inputs = [_as_passed(spec) for spec in inputs]
    signatures = op.signatures()
    counted = [signature for signature in signatures if len(signature.inputs) == len(inputs)]
    require(counted or not signatures, COUNT, "the number of inputs suits the parameters")
    for index, spec in enumerate(inputs):
        may_be_empty = any(signature.inputs[index].optional for signature in counted)
        require(
            may_be_empty if spec.empty else spec.rank <= 8,
            DIM,
            "each input has rank 1 to 8 and no zero dimension",
        )
        _check_size(spec)
    fitting = _fitting(counted, inputs)
    require(fitting, INI_MATCH, "the inputs' dtypes and formats are a listed combination")
    _check_bfloat16(op.soc, inputs)
    outputs = fitting[0].outputs if fitting else _nearest_outputs(counted, inputs)
    return [
        TensorSpec(slot.dtype, tuple(shape), slot.format)
        for slot, shape in zip(outputs, op.infer(*inputs), strict=True)
    ]


def _nearest_outputs(
    signatures: Sequence[Signature], inputs: Sequence[TensorSpec]
) -> list[SignatureSlot]:
    """With the rules waived, an output follows the input whose dtype it shares in a signature."""
    nearest = max(
        signatures,
        key=lambda each: sum(a.dtype is b.dtype for a, b in zip(each.inputs, inputs, strict=True)),
    )
    pairs = reversed(list(zip(nearest.inputs, inputs, strict=True)))
    given = {slot.dtype: spec.dtype for slot, spec in pairs}
    return [
        SignatureSlot(given.get(slot.dtype, slot.dtype), slot.format) for slot in nearest.outputs
    ]


def setup(
    op: Operator,
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    inferred: Sequence[TensorSpec] | None = None,
) -> None:
    """Stage S, for inputs that have passed stage I. A caller may give that stage's result."""
    inferred = infer(op, inputs) if inferred is None else inferred
    inputs, outputs = [_as_passed(spec) for spec in inputs], [_as_passed(spec) for spec in outputs]
    require(len(outputs) == len(inferred), COUNT, "the number of outputs suits the parameters")
    for spec, due in zip(outputs, inferred, strict=True):
        require(
            due.empty if spec.empty else spec.rank <= 8,
            DIM,
            "each output has rank 1 to 8 and no zero dimension",
        )
        _check_size(spec)
    if outputs:
        fits = any(_fits(fitting.outputs, outputs) for fitting in _fitting(op.signatures(), inputs))
        require(fits, INI_MATCH, "the outputs' dtypes and formats suit the inputs'")
    _check_bfloat16(op.soc, outputs)
    op.check_setup(inputs, outputs, [spec.shape for spec in inferred])


def _check_size(spec: TensorSpec) -> None:
    """Not a `require`, so that no one is asked for a negative row which no device could hold."""
    if spec.nbytes > _MOST_BYTES:
        raise Refusal(SIZE, "each tensor is at most 256 GiB")


def _check_bfloat16(soc: Soc, specs: Sequence[TensorSpec]) -> None:
    if not soc.has.bfloat16:
        allowed = all(spec.dtype is not DType.BFLOAT16 for spec in specs)
        require(allowed, DTYPE, "bf16 needs a 910B or a 950")


def _as_passed(spec: TensorSpec) -> TensorSpec:
    """What the library sees of a tensor that ATB's runner has built."""
    if spec.format is not MemoryFormat.NCHW and spec.dtype.signed is spec.dtype:
        return spec
    return TensorSpec(
        spec.dtype.signed,
        spec.shape,
        MemoryFormat.ND if spec.format is MemoryFormat.NCHW else spec.format,
    )


def _fitting(signatures: Sequence[Signature], inputs: Sequence[TensorSpec]) -> list[Signature]:
    return [signature for signature in signatures if _fits(signature.inputs, inputs)]


def _fits(slots: Sequence[SignatureSlot], specs: Sequence[TensorSpec]) -> bool:
    return len(slots) == len(specs) and all(
        spec.empty or (spec.dtype is slot.dtype and spec.format is slot.format)
        for slot, spec in zip(slots, specs, strict=True)
    )
