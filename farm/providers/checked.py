"""Providers that have no status codes: our rules check each row before their kernel sees it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from farm.cases.specs import TensorSpec
from farm.operators import rules
from farm.operators.base import OPERATORS, Operator
from farm.providers.base import Call, Load, Provider, Request

Kernel = Callable[..., Sequence[Tensor]]
"""From the inputs, by position, to the outputs. One without outputs writes to its inputs."""


@dataclass(frozen=True)
class Checked:
    """A call that the rules have accepted."""

    request: Request
    operator: Operator | None
    """None for an operator that only a plugin knows."""
    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec] | None


class CheckedProvider(Provider):
    @abstractmethod
    def kernel(self, call: Checked) -> Kernel:
        """Raises Unsupported for an operator or mode that this provider lacks."""

    def warm(self, kernel: Kernel, inputs: Sequence[Tensor]) -> None:
        """Work to do once with the real inputs, such as compiling. It must not change them."""

    def create(self, request: Request) -> Call:
        kind = OPERATORS.find(request.op)
        operator = rules.create(kind, request.params, request.soc) if kind else None
        return _Call(self, request, operator)


class _Call(Call):
    def __init__(
        self, provider: CheckedProvider, request: Request, operator: Operator | None
    ) -> None:
        self._provider = provider
        self._request = request
        self._operator = operator
        self._kernel: Kernel | None = None

    def infer(self, inputs: Sequence[TensorSpec], load: Load) -> list[TensorSpec] | None:
        self._specs, self._load = inputs, load
        return rules.infer(self._operator, inputs) if self._operator else None

    def setup(self, outputs: Sequence[TensorSpec] | None) -> None:
        if self._operator and outputs is not None:
            rules.setup(self._operator, self._specs, outputs)
        self._checked = Checked(self._request, self._operator, self._specs, outputs)

    def stage(self) -> None:
        first = self._kernel is None
        self._kernel = self._kernel or self._provider.kernel(self._checked)
        self.inputs = [self._provider.device.put(tensor) for tensor in self._load()]
        if first:
            self._provider.warm(self._kernel, self.inputs)

    def execute(self) -> Sequence[Tensor]:
        assert self._kernel
        return self._kernel(*self.inputs)
