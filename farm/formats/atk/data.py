"""Where an ATK case's inputs and expected outputs come from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from farm.errors import FarmError, Unsupported
from farm.execution import memory
from farm.execution.context import Context
from farm.execution.variation import Variation
from farm.formats.atk import inputs
from farm.formats.atk.case import FUNCTION, AtkCase, InputType
from farm.formats.atk.references import Compute, Reference
from farm.formats.atk.stand_in import InputDataset, OpsDataset, mapped
from farm.providers.buffers import shares_memory
from farm.tensors import draws
from farm.tensors.dtypes import same_bits
from farm.tensors.promotion import promoted
from farm.tensors.results import with_gaps

EDGES = Variation(100)
"""Inputs on which a predicate changes its answer: infinities, NaN, and values near its scalars."""


@dataclass(frozen=True)
class Evaluation:
    """One run of the reference."""

    results: list[Tensor | None]
    changed: frozenset[int]
    """The input tensors that it wrote to."""
    views: frozenset[int]
    """The outputs that share an input's memory."""

    @property
    def tensors(self) -> list[Tensor]:
        return [each for each in self.results if each is not None]


class AtkData:
    """One set of inputs: the case's own, or a variation of them."""

    def __init__(
        self, case: AtkCase, context: Context, reference: Reference, variation: Variation
    ) -> None:
        self.case, self.context, self.reference = case, context, reference
        self._variation = variation
        self._own = draws.Draws(context.settings.seed, case.case_id)

    @cached_property
    def _drawn(self) -> InputDataset:
        """A variation changes only the tensors, so the call keeps its meaning."""
        data, stream = InputDataset(), self._variation.stream(self._own)
        for index, each in enumerate(self.case.inputs):
            source = (stream if each.tensors else self._own).fork(index)
            at_edges = each.tensors and self._variation.draw == EDGES.draw
            given = inputs.at_edges(each, self._scalars) if at_edges else each
            value = inputs.generate(given, source, self.context.settings.input_dist)
            if each.name:
                data.kwargs[each.name] = value
            else:
                data.args.append(value)
        streams = (stream.fork("varied", place) for place in range(len(self.case.tensors)))

        def varied(tensor: Tensor) -> Tensor:
            # A torch function refuses illegal indexes. An executor may take them for granted.
            free = (
                tensor.is_floating_point() or tensor.is_complex() or self.case.api_type == FUNCTION
            )
            own = next(streams)
            return self._variation.nudged(self._variation.changed(tensor, own, free=free), own)

        return data.mapped(varied)

    @property
    def _scalars(self) -> list[Any]:
        return [
            inputs.generate(each, self._own.fork(index), "uniform")
            for index, each in enumerate(self.case.inputs)
            if each.type is InputType.SCALAR and not each.container
        ]

    def seed(self) -> None:
        OpsDataset.seed = self._seed
        OpsDataset.seed_everything()

    @cached_property
    def _seed(self) -> int:
        return int(self._variation.stream(self._own).fork("global").rng.randint(1 << 31))

    def started(self, side: str, device: str = "cpu") -> tuple[Compute, InputDataset]:
        """Returns the reference, and new copies of the inputs as it has edited them."""
        data = self._drawn.mapped(lambda tensor: tensor.to(device, copy=True))
        self.seed()
        return self.reference.started(data, side), data

    @cached_property
    def edited(self) -> InputDataset:
        """The inputs as the reference gets them. No provider is handed these very tensors."""
        with self.reference.blamed():
            return self.started("cpu")[1].mapped(Tensor.detach)

    @cached_property
    def plain(self) -> Evaluation | None:
        """The reference in the case's own dtypes, or None if only another device has those."""
        try:
            return self._evaluated(promote=False)
        except Unsupported:
            if self.context.device.kind == "cpu" or self.wide is None:
                raise
            return None

    @cached_property
    def wide(self) -> Evaluation | None:
        """The reference on promoted inputs, or None if there are none or it refuses them."""
        dtypes = [tensor.dtype for tensor in self.edited.tensors()]
        with suppress(Unsupported, FarmError):
            if any(promoted(dtype, dtypes) != dtype for dtype in dtypes):
                return self._evaluated(promote=True)
        return None

    @cached_property
    def evaluation(self) -> Evaluation:
        """It tells the outputs' shapes, and what the operator may write to."""
        found = self.plain or self.wide
        assert found
        return found

    @cached_property
    def dtypes(self) -> list[torch.dtype]:
        """The outputs' dtypes, as far as the reference tells them."""
        if self.plain:
            return [tensor.dtype for tensor in self.plain.tensors]
        own = [tensor.dtype for tensor in self.edited.tensors()]
        narrow = {promoted(dtype, own): dtype for dtype in reversed(own)}
        return [narrow.get(tensor.dtype, tensor.dtype) for tensor in self.evaluation.tensors]

    def narrower(self, output: int) -> torch.dtype | None:
        """Returns the first input's dtype, if an executor may only have widened that."""
        case, due = self.case, self.dtypes[output]
        names_dtype = any(
            "type" in each.name.lower() or each.items[0].dtype == "torch_dtype"
            for each in case.inputs
        )
        if case.api_type == FUNCTION or names_dtype or not case.dtype or not due.is_floating_point:
            return None
        own: torch.dtype = getattr(torch, case.dtype)
        if own.is_floating_point:
            return own if own.itemsize < due.itemsize else None
        golden = self.evaluation.tensors[output]
        return own if not own.is_complex and torch.equal(golden.to(own).to(due), golden) else None

    def _evaluated(self, *, promote: bool) -> Evaluation:
        before = self.edited.tensors()
        with self.reference.blamed():
            compute, data = self.started("cpu")
            if promote:
                _promote(data, [tensor.dtype for tensor in before])
            given = data.tensors()
            results = with_gaps(compute(data))
        tensors = [each for each in results if each is not None]
        if not tensors:
            raise FarmError(f"the reference, {self.reference.source}, gave no tensor")
        if not promote:  # Only now are the outputs' sizes known.
            elements = sum(each.numel() for each in (*given, *tensors))
            nbytes = sum(each.numel() * each.itemsize for each in (*given, *tensors))
            memory.check_fits(self.context.device, elements=elements, nbytes=nbytes)
        pairs = enumerate(zip(before, given, strict=False))
        return Evaluation(
            [each if each is None else each.detach().cpu().resolve_conj() for each in results],
            frozenset(i for i, (old, new) in pairs if not same_bits(old.to(new.dtype), new)),
            frozenset(
                i for i, out in enumerate(tensors) if any(shares_memory(out, x) for x in given)
            ),
        )


def _promote(data: InputDataset, dtypes: Sequence[torch.dtype]) -> None:
    data.args, data.kwargs = mapped(
        (data.args, data.kwargs), lambda x: x.to(promoted(x.dtype, dtypes))
    )
