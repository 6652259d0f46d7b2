"""The staged call that every provider answers, after ATB's own: create, infer, set up, execute.

A stage that turns its arguments down raises Refusal. One that lacks the operator or the mode
raises Unsupported.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from farm.cases.specs import TensorSpec
from farm.devices.base import Device
from farm.registry import Registry
from farm.socs import Soc


@dataclass(frozen=True)
class Request:
    op: str
    params: Mapping[str, Any]
    """The row's whole OpParam. In a multi-card row, `rank` is this process's."""
    soc: Soc


Load = Callable[[], Sequence[Tensor]]
"""Gives the inputs on the host. They are made on first use, and must not be written to."""


class Call(ABC):
    inputs: Sequence[Tensor]
    """The copies on the device, once `stage` has made them."""

    @abstractmethod
    def infer(self, inputs: Sequence[TensorSpec], load: Load) -> list[TensorSpec] | None:
        """Stage I: the outputs' specs, or None where this provider cannot tell."""

    @abstractmethod
    def setup(self, outputs: Sequence[TensorSpec] | None) -> None:
        """Stage S."""

    @abstractmethod
    def stage(self) -> None:
        """Puts fresh copies of the inputs on the device, and does whatever timing must not see."""

    @abstractmethod
    def execute(self) -> Sequence[Tensor]:
        """Stage E, once: the outputs on the device. This alone is timed."""

    def host_total_us(self) -> float | None:
        """Setup + execute + sync on the host's clock, where the provider measures these itself."""
        return None


class Provider(ABC):
    native: ClassVar[bool] = False
    """It has ATB's status codes, so our rules have no say."""

    def __init__(self, device: Device) -> None:
        """Raises a FarmError that says what is missing."""
        self.device = device

    @abstractmethod
    def create(self, request: Request) -> Call:
        """Stage C."""

    def versions(self) -> dict[str, str]:
        """Of the build under test, such as its library's hash."""
        return {}


PROVIDERS: Registry[Callable[[Device], Provider]] = Registry("provider", "farm.providers")
