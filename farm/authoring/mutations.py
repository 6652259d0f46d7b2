"""Small changes to a legal call, one at a time, that may each break a check."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from farm.authoring.calls import OperatorCall
from farm.cases.specs import MemoryFormat, TensorSpec
from farm.operators.signature import BF16, BOOL, F16, F32, I8, I32, I64

_SpecChange = Callable[[TensorSpec], Iterator[TensorSpec]]


def mutants(call: OperatorCall, settings: Sequence[Mapping[str, Any]]) -> Iterator[OperatorCall]:
    """Each is named after what changed, and the likeliest mistakes come first.

    `settings` are all the call's own parameters, defaults included, then other modes'.
    """
    unsettled = replace(call, outputs=None)
    for name, change in _SPEC_CHANGES.items():
        for specs in _changed(call.specs, change):
            yield _with_specs(unsettled, specs, f"Wrong{name}")
    yield replace(unsettled, inputs=call.inputs[:-1], name="WrongInputCount")
    yield replace(unsettled, inputs=call.inputs + call.inputs[-1:], name="WrongInputCount")
    yield replace(call, params={**call.params, "rsv": [1]}, name="WrongRsv")
    for key, params in _param_changes(call.params, settings):
        yield replace(unsettled, params=params, name=f"Wrong{key[0].upper()}{key[1:]}")
    for specs in _resized(call.specs):
        yield _with_specs(unsettled, specs, "WrongDim")
    outputs = list(call.outputs or ())
    for name, change in _SPEC_CHANGES.items():
        for specs in _changed(outputs, change):
            yield replace(call, outputs=tuple(specs), name=f"WrongOutput{name}")
    yield replace(call, outputs=(*outputs, [*outputs, *call.specs][0]), name="WrongOutputCount")


def _dtypes(spec: TensorSpec) -> Iterator[TensorSpec]:
    return (replace(spec, dtype=dtype) for dtype in (I32, F32, F16, BF16, I8, I64, BOOL))


def _formats(spec: TensorSpec) -> Iterator[TensorSpec]:
    return (replace(spec, format=layout) for layout in (MemoryFormat.FRACTAL_NZ, MemoryFormat.ND))


def _ranks(spec: TensorSpec) -> Iterator[TensorSpec]:
    shapes = [(1, *spec.shape), spec.shape[1:], (1, 1, *spec.shape), (*spec.shape, 2)]
    shapes += [(1,) * (rank - spec.rank) + spec.shape for rank in (8, 9)]
    return (replace(spec, shape=shape) for shape in shapes if shape)


def _dims(spec: TensorSpec) -> Iterator[TensorSpec]:
    for axis in reversed(range(spec.rank)):
        for size in _sizes(spec.shape[axis]):
            yield replace(spec, shape=(*spec.shape[:axis], size, *spec.shape[axis + 1 :]))


def _zero_dim(spec: TensorSpec) -> Iterator[TensorSpec]:
    yield replace(spec, shape=(0, *spec.shape[1:]))


_SPEC_CHANGES: dict[str, _SpecChange] = {
    "Dtype": _dtypes,
    "Format": _formats,
    "Dim": _dims,
    "Rank": _ranks,
    "ZeroDim": _zero_dim,
}


def _sizes(size: int) -> list[int]:
    """Returns sizes that are off by one, off by an alignment, and past the limits that chips
    have.
    """
    return [size + 1, size + 16, 2 * size, 1, 8, 144, 1056, 8192, 1 << 17]


def _changed(specs: Sequence[TensorSpec], change: _SpecChange) -> Iterator[list[TensorSpec]]:
    """Changes each tensor alone, and then with its equals, to get past the checks that they
    agree.
    """
    for index, spec in enumerate(specs):
        for new in change(spec):
            if new != spec:
                yield [*specs[:index], new, *specs[index + 1 :]]
                if spec in specs[index + 1 :]:
                    yield [new if other == spec else other for other in specs]


def _resized(specs: Sequence[TensorSpec]) -> Iterator[list[TensorSpec]]:
    """One size changes wherever it occurs."""
    for old in dict.fromkeys(size for spec in specs for size in spec.shape):
        for new in _sizes(old):
            yield [replace(s, shape=tuple(new if n == old else n for n in s.shape)) for s in specs]


def _with_specs(call: OperatorCall, specs: Sequence[TensorSpec], name: str) -> OperatorCall:
    pairs = zip(call.inputs, specs, strict=True)
    return replace(call, inputs=tuple(replace(old, spec=spec) for old, spec in pairs), name=name)


def _param_changes(
    params: Mapping[str, Any], settings: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the key that changed, together with all the parameters."""
    for key, value in settings[0].items():
        seen = [other[key] for other in settings if key in other]
        if isinstance(value, dict):
            for inner, changed in _param_changes(params.get(key, {}), seen):
                yield inner, {**params, key: changed}
        elif key != "rsv":
            for new in {repr(new): new for new in [*_values(value), *seen]}.values():
                if new != value:
                    yield key, {**params, key: new}


def _values(value: object) -> Sequence[object]:
    match value:
        case bool():
            return [not value]
        case int():
            return [0, 99, value + 1, value - 1, -1, 1, 2, 3, 4, 5, 6, 27, 2 * value, -99, 100_000]
        case float():
            return [0.0, -1.0, 2.0]
        case str():
            return ["unknown"]
        case [*rest, last]:
            resized = [rest, [], [*value, last], value[::-1], [last] * 9, [last] * 33]
            firsts = [[new, *value[1:]] for new in _values(value[0])]
            return [*resized, *([*rest, new] for new in _values(last)), *firsts]
        case []:
            return [[0], [-1], [1, 1]]
    return []
