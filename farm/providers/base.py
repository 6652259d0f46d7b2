"""What every provider does: it gives a kernel for a case of any format."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from farm.cases.specs import TensorSpec
from farm.devices.base import Device
from farm.errors import Unsupported
from farm.operators.base import Operator
from farm.providers.buffers import Buffers
from farm.providers.described import DescribedCall
from farm.registry import Registry

Specs = tuple[TensorSpec, ...]

Kernel = Callable[..., Sequence[Tensor]]
"""Takes the inputs by position and returns the outputs. Without outputs, it writes its inputs."""


class KernelRequest(NamedTuple):
    op: str
    params: Mapping[str, Any]
    torch_kernel: Kernel | None
    """The case's own maths in eager PyTorch, if the farm knows it."""
    operator: Operator | None = None
    """The farm's description of the operator, if it has one. Its rules have accepted the call."""
    inputs: Specs = ()
    outputs: Specs | None = None
    """These two are given along with `operator`."""
    buffers: Buffers | None = None
    """A kernel that fills the farm's guarded outputs takes them from here."""
    described: DescribedCall | None = None
    """Every argument in order, from the formats whose cases name an aclnn API."""


class Provider:
    def __init__(self, device: Device) -> None:
        """Raises a FarmError that says what is missing."""
        self.device = device
        self.meeting_variables: dict[str, str] = {}
        """The environment variables by which its library's ranks find each other, if it has any.

        Their values must be this process's own. Every rank of a gang is given those of rank 0.
        """

    def implements(self, op: str) -> bool:
        """Whether it may have a kernel for this operator, in any mode."""
        return True

    def kernel(self, request: KernelRequest) -> Kernel:
        """Raises Unsupported for an operator or a mode that this provider lacks."""
        raise Unsupported(f"the provider has no {request.op}")

    def origin(self, op: str) -> dict[str, str]:
        """Says where its kernel for the operator came from. This is stored with each result."""
        return {}

    def versions(self) -> dict[str, str]:
        """Returns the versions of the build under test, such as its library's hash."""
        return {}


PROVIDERS: Registry[Callable[[Device], Provider]] = Registry("provider", "farm.providers")
