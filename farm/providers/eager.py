"""The `torch` provider: an operator's own maths in eager PyTorch, rounded once like a kernel's."""

from collections.abc import Callable, Sequence

from torch import Tensor

from farm.errors import Unsupported
from farm.providers.base import PROVIDERS
from farm.providers.checked import Checked, CheckedProvider, Kernel
from farm.tensors.dtypes import cast, torch_dtype


class Eager(CheckedProvider):
    def kernel(self, call: Checked) -> Kernel:
        if op := call.operator:
            return _rounded(op.compute, call, op.updates)
        # For an operator that the user has taught, its reference is the only maths there is.
        if taught := call.feed.taught:
            return _rounded(lambda *inputs: taught(inputs), call, range(len(call.feed.specs)))
        raise Unsupported(f"the farm has no maths for {call.request.op} on the {self.device.kind}")


def _rounded(
    maths: Callable[..., Sequence[Tensor]], call: Checked, updates: Sequence[int]
) -> Kernel:
    if call.outputs is None:
        return maths
    dtypes = [torch_dtype(spec.dtype) for spec in call.outputs]

    def giving(*inputs: Tensor) -> list[Tensor]:
        return [cast(result, dtype) for result, dtype in zip(maths(*inputs), dtypes, strict=True)]

    def in_place(*inputs: Tensor) -> list[Tensor]:
        for index, result in zip(updates, maths(*inputs), strict=True):
            inputs[index].copy_(result)
        return []

    return giving if dtypes else in_place


PROVIDERS.add("torch", Eager)
