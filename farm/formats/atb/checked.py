"""The staged call of a provider without status codes. The farm's rules check the row for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache

from torch import Tensor

from farm.operators import rules
from farm.operators.base import OPERATORS, Operator
from farm.operators.checks import waiving
from farm.providers.base import Kernel, KernelRequest, Provider, Specs
from farm.providers.buffers import Buffers, layout_of
from farm.providers.staged import InputSource, Request, StagedCall
from farm.tensors.dtypes import cast, torch_dtype

# The rules cost more than a small kernel, and a row's reference and providers all ask them.


@lru_cache(maxsize=1024)
def created(request: Request) -> Operator | None:
    """Stage C by our rules; None for an operator that has none."""
    kind = OPERATORS.find(request.op)
    with _unless_waived(request):
        return rules.create(kind, request.params, request.soc) if kind else None
    return None


@lru_cache(maxsize=1024)
def inferred(request: Request, inputs: Specs) -> Specs | None:
    """Stage I."""
    op = created(request)
    with _unless_waived(request):
        return tuple(rules.infer(op, inputs)) if op else None
    return None


@lru_cache(maxsize=1024)
def _set_up(request: Request, inputs: Specs, outputs: Specs) -> None:
    if not request.waived and (op := created(request)):
        rules.setup(op, inputs, outputs, inferred(request, inputs))


@contextmanager
def _unless_waived(request: Request) -> Iterator[None]:
    """With the rules waived, a call that the operator's class cannot follow is left to plugins."""
    if not request.waived:
        yield
        return
    with suppress(Exception), waiving():
        yield


class CheckedCall(StagedCall):
    def __init__(self, provider: Provider, request: Request) -> None:
        self._provider = provider
        self._request = request
        self._operator = created(request)
        self.buffers = Buffers(provider.device)

    def infer(self, source: InputSource) -> Specs | None:
        self._source = source
        outputs = inferred(self._request, source.specs)
        self._operator = None if outputs is None else self._operator
        return outputs

    def setup(self, outputs: Specs | None) -> None:
        self._outputs = outputs
        if outputs is not None:
            _set_up(self._request, self._source.specs, outputs)

    def bind(self) -> None:
        op, specs, outputs = self._operator, self._source.specs, self._outputs
        torch_kernel = None
        if op:
            torch_kernel = _rounded(op.compute, outputs, op.updates)
        elif reference := self._source.user_reference:
            torch_kernel = _rounded(lambda *inputs: reference(inputs), outputs, range(len(specs)))
        if outputs is not None:
            self.buffers.layout = layout_of(outputs, with_formats=False)
        name, params = self._request.op, self._request.params
        self._kernel = self._provider.kernel(
            KernelRequest(name, params, torch_kernel, op, specs, outputs, self.buffers)
        )

    def stage(self) -> None:
        self.inputs = ()  # Frees the last copies before the next are made.
        self.originals = self._source.inputs
        self.inputs = [self.buffers.put(f"input {i}", x) for i, x in enumerate(self.originals)]

    def execute(self) -> Sequence[Tensor]:
        return self._kernel(*self.inputs)

    launch = execute


def _rounded(
    maths: Callable[..., Sequence[Tensor]], outputs: Specs | None, updates: Sequence[int]
) -> Kernel:
    """The maths as a kernel, whose results are rounded once to the outputs' dtypes."""
    if outputs is None:
        return maths
    dtypes = [torch_dtype(spec.dtype) for spec in outputs]

    def giving(*inputs: Tensor) -> list[Tensor]:
        return [cast(result, dtype) for result, dtype in zip(maths(*inputs), dtypes, strict=True)]

    def in_place(*inputs: Tensor) -> list[Tensor]:
        for index, result in zip(updates, maths(*inputs), strict=True):
            inputs[index].copy_(result)
        return []

    return giving if dtypes else in_place
