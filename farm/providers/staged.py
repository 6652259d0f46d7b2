"""The call of a library that checks its own arguments, in ATB's stages C, I, S and E.

A stage that turns its arguments down raises Refusal. One that lacks the operator or the mode
raises Unsupported.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from farm.providers.base import Provider, Specs
from farm.providers.buffers import Buffers
from farm.socs import Soc


class Request(NamedTuple):
    op: str
    params_json: str
    """The row's whole OpParam. In a multi-card row, `rank` is this process's."""
    soc: Soc
    waived: bool = False
    """The farm's rules only infer the outputs, and refuse nothing."""

    @property
    def params(self) -> dict[str, Any]:
        """A new copy each time."""
        params: dict[str, Any] = json.loads(self.params_json)
        return params


class Script(NamedTuple):
    """How an ATB checkout wants the native library called."""

    inputs: list[Tensor]
    """On the device, laid out by the checkout."""
    originals: list[Tensor]
    """What fetching the inputs gives."""
    calls: Sequence[tuple[str, tuple[Any, ...]]]
    """Methods of the operation to call before stage I, each with its arguments."""


class InputSource(Protocol):
    """What a call knows of its row's tensors."""

    @property
    def specs(self) -> Specs: ...

    @property
    def inputs(self) -> Sequence[Tensor]:
        """On the host. They are made on first use, and must not be written to."""

    @property
    def script(self) -> Script | None: ...

    @property
    def user_reference(self) -> Callable[[Sequence[Tensor]], list[Tensor]] | None:
        """The user's own reference, if it can take this device's tensors."""

    def aliases(self, outputs: Specs) -> Mapping[int, int]:
        """Outputs that share an input's memory, as output: input."""


class StagedCall(ABC):
    buffers: Buffers
    inputs: Sequence[Tensor]
    """The copies on the device, once `stage` has made them."""
    originals: Sequence[Tensor]
    """What fetching those gives while nothing has written to them."""

    @abstractmethod
    def infer(self, source: InputSource) -> Specs | None:
        """Stage I: the outputs' specs, or None where this provider cannot tell."""

    @abstractmethod
    def setup(self, outputs: Specs | None) -> None:
        """Stage S."""

    def bind(self) -> None:
        """Finds what will execute, so that a row without a kernel costs no inputs."""
        return

    @abstractmethod
    def stage(self) -> None:
        """Puts fresh copies of the inputs on the device, and does whatever timing must not see."""

    @abstractmethod
    def execute(self) -> Sequence[Tensor]:
        """Stage E, once after each `stage`: the outputs on the device."""

    def launch(self) -> Sequence[Tensor]:
        """What is timed: an execution that can be repeated, and that waits for nothing."""
        return self.execute()

    def workspace_bytes(self) -> int:
        """Returns the device memory that the library takes for itself, unseen by torch."""
        return 0

    def host_times_us(self) -> dict[str, float]:
        """Of `setup`, `execute` and `sync`, where the provider measures these itself."""
        return {}


class NativeProvider(Provider):
    """It has ATB's status codes, so the farm's argument rules do not apply."""

    @abstractmethod
    def create(self, request: Request) -> StagedCall:
        """Stage C."""
