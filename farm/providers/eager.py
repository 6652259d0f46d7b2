"""The `torch` provider: an operator's own maths in eager PyTorch, rounded once like a kernel's."""

from torch import Tensor

from farm.errors import Unsupported
from farm.providers import plugins
from farm.providers.base import PROVIDERS
from farm.providers.checked import Checked, CheckedProvider, Kernel
from farm.tensors.dtypes import cast, torch_dtype


class Eager(CheckedProvider):
    def kernel(self, call: Checked) -> Kernel:
        op = call.operator
        dtypes = [torch_dtype(spec.dtype) for spec in call.outputs or ()]
        if op is None:
            return _taught(call)

        def kernel(*inputs: Tensor) -> list[Tensor]:
            results = op.compute(*inputs)
            if dtypes:
                return [cast(result, dtype) for result, dtype in zip(results, dtypes, strict=True)]
            for index, result in zip(op.updates, results, strict=True):
                inputs[index].copy_(result)
            return []

        return kernel


def _taught(call: Checked) -> Kernel:
    """For an operator that a plugin has taught, its reference is the only maths there is."""
    maths = plugins.REFERENCES.get(call.request.op)
    if maths is None:
        raise Unsupported(f"provider torch has no {call.request.op}")
    params = dict(call.request.params)

    def kernel(*inputs: Tensor) -> list[Tensor]:
        results = maths([tensor.clone() for tensor in inputs], params)
        if call.outputs == ():
            for tensor, result in zip(inputs, results, strict=True):
                tensor.copy_(result)
            return []
        if call.outputs is None or len(results) != len(call.outputs):
            return results
        return [
            cast(result, torch_dtype(spec.dtype))
            for result, spec in zip(results, call.outputs, strict=True)
        ]

    return kernel


PROVIDERS.add("torch", Eager)
