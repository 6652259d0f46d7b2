"""The `torch-compile` provider: the `torch` provider's kernel through `torch.compile`."""

import os
import shutil
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from farm.devices.base import Device
from farm.errors import Unsupported
from farm.providers.base import PROVIDERS, Kernel, KernelRequest
from farm.providers.eager import Eager

T = TypeVar("T")

_OPTIONS: dict[str, Any] = {
    "emulate_precision_casts": True,  # Or a rounding that the operator specifies is fused away.
    "compile_threads": 1,  # A pool of compilers would outlive the call and disturb its timing.
}


class Compiled(Eager):
    def kernel(self, request: KernelRequest) -> Kernel:
        return compiled(super().kernel(request), self.device)


def compiled(function: Callable[..., T], device: Device) -> Callable[..., T]:
    """Compiles on the first call, which is the one that is checked and never one that is timed.

    What cannot be compiled as one graph is Unsupported, where torch would run it eagerly.
    """
    compiler = os.environ.get("CXX", "g++")
    if device.kind == "cpu" and not shutil.which(compiler):
        raise Unsupported(f"torch.compile needs a C++ compiler, and {compiler} is not on the PATH")
    from torch._dynamo import exc

    torch.compiler.reset()  # Cases share their code, of which torch keeps only a few variants.
    graph = torch.compile(function, fullgraph=True, dynamic=False, options=_OPTIONS)

    def call(*args: Any, **kwargs: Any) -> T:
        try:
            return graph(*args, **kwargs)
        except (exc.Unsupported, exc.UserError) as error:
            cause = str(error).partition("\n")[0]
            raise Unsupported(f"torch.compile cannot make one graph of this: {cause}") from error

    return call


PROVIDERS.add("torch-compile", Compiled)
