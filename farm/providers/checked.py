"""Providers that have no status codes: our rules check each row before their kernel sees it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from torch import Tensor

from farm.operators import rules
from farm.operators.base import OPERATORS, Operator
from farm.providers.base import Call, Feed, Provider, Request, Specs

Kernel = Callable[..., Sequence[Tensor]]
"""From the inputs, by position, to the outputs. One without outputs writes to its inputs."""


class Checked(NamedTuple):
    """A call that the rules have accepted."""

    request: Request
    operator: Operator | None
    """None for an operator that only the user's code knows."""
    feed: Feed
    outputs: Specs | None


class CheckedProvider(Provider):
    @abstractmethod
    def kernel(self, call: Checked) -> Kernel:
        """Raises Unsupported for an operator or mode that this provider lacks."""

    def create(self, request: Request) -> Call:
        return _Call(self, request)


# The rules cost more than a small kernel, and a row's reference and providers all ask them.


@lru_cache(maxsize=1024)
def created(request: Request) -> Operator | None:
    """Stage C by our rules; None for an operator that has none."""
    kind = OPERATORS.find(request.op)
    return rules.create(kind, request.params, request.soc) if kind else None


@lru_cache(maxsize=1024)
def inferred(request: Request, inputs: Specs) -> Specs | None:
    """Stage I."""
    op = created(request)
    return tuple(rules.infer(op, inputs)) if op else None


@lru_cache(maxsize=1024)
def _set_up(request: Request, inputs: Specs, outputs: Specs) -> None:
    if op := created(request):
        rules.setup(op, inputs, outputs)


class _Call(Call):
    def __init__(self, provider: CheckedProvider, request: Request) -> None:
        self._provider = provider
        self._request = request
        self._operator = created(request)

    def infer(self, feed: Feed) -> Specs | None:
        self._feed = feed
        return inferred(self._request, feed.specs)

    def setup(self, outputs: Specs | None) -> None:
        self._outputs = outputs
        if outputs is not None:
            _set_up(self._request, self._feed.specs, outputs)

    def bind(self) -> None:
        call = Checked(self._request, self._operator, self._feed, self._outputs)
        self._kernel = self._provider.kernel(call)

    def stage(self) -> None:
        self.inputs = ()  # Frees the last copies before the next are made.
        self.originals = self._feed.inputs
        self.inputs = [self._provider.device.put(tensor) for tensor in self.originals]

    def execute(self) -> Sequence[Tensor]:
        return self._kernel(*self.inputs)

    launch = execute
