"""What the trial needs to know of a case, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from farm.cases.model import Case
from farm.execution.context import Context
from farm.execution.variation import OWN, Variation
from farm.peaks import Cost
from farm.precision.rule import Rule
from farm.providers.buffers import Buffers, OutputLayout
from farm.tensors.dtypes import total_bytes


@dataclass(frozen=True)
class Goldens:
    tensors: Sequence[Tensor]
    source: str
    """Names the input generator and the reference, with their versions."""
    third_party: Sequence[Tensor] | None = None
    """A second opinion that came with the reference."""
    views: Collection[int] | None = None
    """The outputs that may share an input's memory. None means that it is not known."""
    from_kernel: bool = False
    """The very call that is under test gave them, so the row checks only itself."""


class Criteria(NamedTuple):
    """How one execution's outputs are compared. Each list has one item for each golden."""

    goldens: Sequence[Tensor]
    rules: Sequence[Rule]
    dtypes: Sequence[torch.dtype]
    """The dtypes that the outputs must have. A golden may be wider."""


class Call(ABC):
    """One provider's kernel, bound to one case."""

    buffers: Buffers | None = None
    """`stage` should place the inputs with this, and the KernelRequest should name it.

    The trial then checks the guard bytes and aliases, and a plugin can ask for `outputs`.
    """

    @abstractmethod
    def stage(self) -> None:
        """Puts copies of the workload's present inputs on the device. This work is never timed."""

    @abstractmethod
    def execute(self) -> Sequence[Tensor]:
        """Runs the kernel once after `stage`, and returns the tensors that are compared."""

    def launch(self) -> Sequence[Tensor]:
        """Executes the kernel for timing. It can be repeated, and it waits for nothing."""
        return self.execute()

    @abstractmethod
    def stray_write(self) -> str | None:
        """Describes a write of the last execution to memory that the operator must not change."""

    def missed_update(self) -> str | None:
        """Names an input that one execution had to change, and did not. Two may cancel out."""
        return None

    def workspace_bytes(self) -> int:
        """Returns the device memory that the kernel takes for itself, unseen by torch."""
        return 0

    def host_times_us(self) -> dict[str, float]:
        """Returns the parts of the host's time, if the provider measures them itself."""
        return {}


class Workload(ABC):
    needs_other_inputs = False
    """The row's own inputs are known to test too little, as a gradient of ones does."""
    last_resorts: tuple[Variation, ...] = ()
    """Inputs of the format's own, to try if the golden is constant on all the usual ones."""

    def __init__(self, case: Case, context: Context) -> None:
        self.case = case
        self.context = context
        self.notes: list[str] = []
        """Remarks for the user, which are stored with the result."""

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Tensor]:
        """Returns the inputs on the host. No provider is ever given these very tensors."""

    @abstractmethod
    def call(self, provider: str) -> Call:
        """Raises Unsupported if the provider lacks the operator or the mode."""

    @abstractmethod
    def goldens(self) -> Goldens | None:
        """Computes the expected outputs. Returns None if the case has nothing to compare."""

    def outline_of_goldens(self) -> Goldens | None:
        """Describes the goldens without their tensors, so that an earlier verdict can be reused.

        It must return None unless the inputs, the goldens and the criteria follow from the case,
        the settings and the farm's own code alone, and `output_layout` needs no golden.
        """
        return None

    @abstractmethod
    def criteria(self, outputs: Sequence[Tensor], goldens: Goldens) -> Criteria: ...

    def vary(self, variation: Variation) -> bool:
        """From now on `inputs`, `goldens` and each call's `stage` use these inputs.

        It returns False or raises if they are not legal, or if the case can have no others. The
        trial then goes back to the inputs that it used before. See `variation.Varied`.
        """
        return variation == OWN

    def output_layout(self, goldens: Goldens) -> Sequence[OutputLayout] | None:
        """Describes the buffers that a kernel gets if it asks for `outputs`."""
        dtypes = self.criteria(goldens.tensors, goldens).dtypes
        return [OutputLayout(g.shape, d) for g, d in zip(goldens.tensors, dtypes, strict=True)]

    def cost(self, outputs: Sequence[Tensor]) -> Cost:
        """Counts the least work that gives these outputs from the row's own inputs."""
        return Cost(total_bytes(*self.inputs, *outputs))

    def reshaped(self, outputs: Sequence[Tensor], goldens: Goldens) -> Sequence[Tensor]:
        """Gives outputs the shapes of the goldens, where the format allows the two to differ."""
        return outputs
