"""What an operator defines. An instance is one operator with one row's parameters, on one SoC."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

import torch
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator
from pydantic.alias_generators import to_camel
from torch import Tensor

from farm.cases.inputs import Input, InputFill
from farm.cases.specs import Shape, TensorSpec
from farm.operators.signature import Signature
from farm.precision.rule import PrecisionType
from farm.registry import Registry
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import cast, total_bytes


class Params(BaseModel):
    """An object of OpParam. Fields are its keys in snake_case; unknown keys are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True, strict=True)

    rsv: Sequence[Literal[0]] = ()

    @field_validator("*", mode="before")
    @classmethod
    def _truncate(cls, value: object, info: ValidationInfo) -> object:
        """ATB's JSON reader takes any number where it wants an integer."""
        wanted = cls.model_fields[info.field_name or ""].annotation
        if wanted == list[int] and isinstance(value, list):
            return list(map(_truncated, value))
        return _truncated(value) if wanted is int else value


def _truncated(value: object) -> object:
    return int(value) if isinstance(value, float) and math.isfinite(value) else value


@dataclass(frozen=True)
class Example:
    """A call from which `farm generate` derives rows. Dtypes come from the signatures."""

    name: str
    params: Mapping[str, Any]
    shapes: Sequence[Shape]
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """By input, where -1..1, or for integers -4..4, would not do."""


class Operator(Params):
    """Methods take the inputs by position: specs in the checks, tensors in the maths."""

    version: ClassVar[int] = 1
    """Raise it when the inputs or the maths change: error history then starts afresh."""

    improved_inputs: ClassVar[tuple[int, ...]] = ()
    """Those that `customize` fills well, where ATB's runner just draws from the row's range."""

    soc: Soc
    promoted: bool = False
    """Whether this instance is the reference, which takes float32 in float64."""

    # Stages C, I and S, after the checks that all operators share

    def check_params(self) -> None:
        """Stage C."""

    def signatures(self) -> Sequence[Signature]:
        """For these parameters and this SoC. The first that fits gives the outputs' dtypes."""
        raise NotImplementedError

    def infer(self, *inputs: Any, **_: Any) -> Sequence[Shape]:
        """Stage I: checks the inputs and gives the outputs' shapes."""
        raise NotImplementedError

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        """Stage S."""

    # Inputs whose DataGenType is `customize`

    def customize_specs(self, inputs: Sequence[Input]) -> Mapping[int, TensorSpec]:
        """Shapes or dtypes that replace the declared ones, by input. Runs before any check."""
        return {}

    def customize(self, inputs: Sequence[Input], draws: Draws) -> Mapping[int, Tensor]:
        """Contents, by input; the others are plain random. Runs only if stage I has passed."""
        return {}

    def check_values(self, *inputs: Any, **_: Any) -> None:
        """What the library never checks, but without which no result is right.

        It sees the tensors on the host, once, before the first execution, and raises BadCell.
        """

    # Maths

    def compute(self, *inputs: Any, **_: Any) -> Sequence[Tensor]:
        """The outputs, on the inputs' device, or the new values of the inputs in `updates`.

        It leaves its inputs as they are, and floats unrounded: as the `torch` provider the
        result is rounded once, and as the reference not at all.
        """
        raise NotImplementedError

    def wide(self, tensor: Tensor) -> Tensor:
        """The tensor in the precision that the maths works in."""
        double = self.promoted and tensor.dtype == torch.float32
        return cast(tensor, torch.float64 if double else torch.float32)

    def operand(self, tensor: Tensor) -> Tensor:
        """For maths that is one torch kernel, which rounds once anyway: wide in the reference."""
        return self.wide(tensor) if self.promoted and tensor.is_floating_point() else tensor

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        """Intermediates that outgrow inputs and outputs, such as attention's scores."""
        return 0

    @property
    def pointwise(self) -> bool:
        """Given inputs of one shape, each output element depends on those at its own place."""
        return False

    @property
    def aliases(self) -> Mapping[int, int]:
        """Outputs that share an input's memory, as output: input."""
        return {}

    @property
    def updates(self) -> Sequence[int]:
        """The inputs that it writes. Without outputs, they are what is compared."""
        return ()

    # The least work that any kernel must do. `outputs` are the tensors that it writes.

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        """Override this if only a part of some tensor is read or written."""
        return total_bytes(*inputs, *outputs)

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
        return None

    # Judging

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_FLOAT

    def reduction(self, inputs: Sequence[TensorSpec]) -> int | None:
        """The length of the sums, where tolerances depend on it."""
        return None

    def reconcile(
        self, inputs: Sequence[Tensor], actual: Sequence[Tensor], expected: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """`expected`, but following `actual` wherever that made another legal choice, as at ties.

        The actual outputs have the expected count and shapes; their values may be anything.
        """
        return expected

    # Authoring

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        """Each mode, the most used first, as near to `rows` by `width` as the rules allow."""
        return iter(())

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        """Calls that break the checks which no small change to an example does."""
        return iter(())


class Collective(Operator):
    """Runs as one process for each rank. `compute` communicates through `torch.distributed`."""

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> Sequence[Tensor]:
        """What `compute` must give on `rank`, worked out without communication."""
        raise NotImplementedError


OPERATORS: Registry[type[Operator]] = Registry("operator", "farm.operators")

OperatorType = TypeVar("OperatorType", bound=type[Operator])


def operator(cls: OperatorType) -> OperatorType:
    """Registers the class `Linear` as `LinearOperation`."""
    if not is_built_in(cls):
        OPERATORS.names()  # The built-in ones load first, so that a plugin's class replaces one.
    OPERATORS.add(f"{cls.__name__}Operation", cls)
    return cls


def is_built_in(kind: type[Operator]) -> bool:
    return kind.__module__.startswith("farm.operators.")


def is_customized(tensor: Input) -> bool:
    return tensor.fill is InputFill.CUSTOMIZE and tensor.file is None
