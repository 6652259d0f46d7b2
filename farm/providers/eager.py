"""The `torch` provider: a case's own maths in eager PyTorch."""

from farm.errors import Unsupported
from farm.providers.base import PROVIDERS, Kernel, KernelRequest, Provider


class Eager(Provider):
    def kernel(self, request: KernelRequest) -> Kernel:
        if request.torch_kernel is None:
            raise Unsupported(f"the farm has no maths for {request.op} on the {self.device.kind}")
        return request.torch_kernel


PROVIDERS.add("torch", Eager)
