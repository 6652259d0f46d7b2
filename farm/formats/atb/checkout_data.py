"""Inputs and references from an operator's class in the user's ATB checkout."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farm.cases.inputs import InputFill
from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.errors import FarmError, Unsupported
from farm.execution import memory
from farm.execution.context import Context
from farm.execution.variation import OWN, Variation
from farm.formats.atb.case import AtbCase
from farm.formats.atb.checkout import Checkout
from farm.formats.atb.data import AtbData
from farm.operators import nz
from farm.precision.rule import PrecisionType
from farm.providers import plugins
from farm.providers.base import Specs
from farm.providers.staged import Request, Script
from farm.tensors.dtypes import dtype_name, torch_dtype


class _Recorder:
    """Takes the native operation's place, so that the checkout's code runs with any provider."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def __getattr__(self, method: str) -> Callable[..., str]:
        def record(*arguments: Any) -> str:
            self.calls.append((method, arguments))
            return '{"result":0}'

        return record


class CheckoutData(AtbData):
    """The class keeps state between its methods, so they are called in the order of ATB's runner.

    Whatever method it lacks is made up for by the farm's own.
    """

    def __init__(self, case: AtbCase, request: Request, context: Context, checkout: Checkout):
        super().__init__(case, request, context)
        self._checkout = checkout
        self._class = getattr(checkout.module, case.op)
        self._aliases: dict[int, int] | None = None
        self._outputs: Specs | None = None

    def _call(self, method: str, *arguments: object) -> Any:
        with self._checkout.running():
            return getattr(self._class, method, lambda *_: None)(*arguments)

    @property
    def knows_operator(self) -> bool:
        return True

    # The inputs

    @cached_property
    def script(self) -> Script:
        self._check_fits()
        self._checkout.reset()
        # Ranks share the seed, from which each works out the others' inputs.
        seed = int(self._stream(0).rng.randint(1 << 30))
        os.environ["random_seed"] = str(seed)  # noqa: SIM112
        for plant in (random.seed, np.random.seed, torch.manual_seed):
            plant(seed)
        inputs, recorder = [self._generated(i) for i in range(len(self.case.inputs))], _Recorder()
        self._call("case_preprocess", self.request.params_json, recorder, inputs)
        fetch = self.context.device.fetch
        return Script(inputs, [fetch(x).contiguous().clone() for x in inputs], recorder.calls)

    def _generated(self, index: int) -> Tensor:
        tensor, params = self.case.inputs[index], self.request.params_json
        shapes = [list(shape) for shape in self.case.shapes]
        ranges = "".join(self.case.cell("DataGenRange").split())
        how = (
            tensor.spec.dtype.atb_name,
            tensor.spec.format.name.lower(),
            "-5,5" if ranges.lower() in ("", "nan") else ranges.split(";")[index],
            params,
        )
        if tensor.file:
            path = str(self.context.locate(tensor.file))
            made = self._call("load_tensor_from_file", path, index, params)
        elif tensor.fill is InputFill.CUSTOMIZE:
            made = self._call("customize", shapes, index, *how)
        else:
            made = self._call(tensor.fill.value, shapes[index], *how)
        if isinstance(made, Tensor):
            return made
        own = self._plain(tensor, self._stream(self.context.rank).fork(index))
        return self.context.device.put(own, tensor.spec.format)

    @cached_property
    def inputs(self) -> list[Tensor]:
        """Our operators take a tensor with an NZ shape in NZ order, as it lies on a card."""
        inputs = list(self.script.originals)
        for index, (spec, placed) in enumerate(
            zip(self._declared_specs, self.script.inputs, strict=False)
        ):
            cast_as_matrix = placed.dim() == 4 and len(nz.shape_when_cast(placed)) in (2, 3)
            if self.has_rules and spec.format is MemoryFormat.FRACTAL_NZ and cast_as_matrix:
                batch, strips, rows, width = placed.shape
                matrix = inputs[index].view(batch, rows, strips, width)
                inputs[index] = matrix.transpose(1, 2).contiguous()
        return inputs

    @property
    def specs(self) -> Specs:
        """Generators replace declared shapes and dtypes."""
        declared = self._declared_specs
        return tuple(
            replace(spec, format=declared[index].format) if index < len(declared) else spec
            for index, spec in enumerate(map(_spec_of, self.inputs))
        )

    def outputs(self, stated: Specs | None) -> Specs | None:
        """The class's `zero` makes them, and it may give them another shape."""
        if stated and self._outputs is None:
            _ = self.script
            self._outputs = tuple(map(self._zeroed, stated))
        return self._outputs or stated

    def _zeroed(self, spec: TensorSpec) -> TensorSpec:
        memory.check_fits(self.context.device, elements=0, nbytes=spec.nbytes)
        how = (spec.dtype.atb_name, spec.format.name.lower(), "", self.request.params_json)
        made = self._call("zero", list(spec.shape), *how)
        return replace(_spec_of(made), format=spec.format) if isinstance(made, Tensor) else spec

    def aliases(self, outputs: Specs) -> Mapping[int, int]:
        if self._aliases is None:
            inputs = self.script.inputs
            after = [torch.empty(spec.shape, dtype=torch_dtype(spec.dtype)) for spec in outputs]
            self._call("case_postprocess", self.request.params_json, _Recorder(), inputs, after)
            self._aliases = dict(super().aliases(outputs)) | {
                output: source
                for output, tensor in enumerate(after)
                for source, given in enumerate(inputs)
                if tensor is given
            }
        return self._aliases

    def vary(self, variation: Variation) -> bool:
        """The class may compute its golden from what it kept, and not from the inputs."""
        return variation == OWN

    def check_inputs(self) -> None:
        """The checkout alone decides which values are sound."""
        _ = self.inputs

    # The reference

    @property
    def user_reference(self) -> Callable[[Sequence[Tensor]], list[Tensor]] | None:
        if function := super().user_reference:
            return function
        if self.context.device.kind != "cpu":
            return None
        return lambda inputs: self._fitted(
            self._golden(inputs), inputs, self.outputs(self.case.outputs)
        )

    @cached_property
    def precision_type(self) -> PrecisionType:
        name = getattr(self._call("get_op_type", self.request.params_json), "name", "NA")
        if name == "RAND":
            raise Unsupported("the farm does not compare distributions, as the type RAND asks")
        return PrecisionType.__members__.get(name) or super().precision_type

    @property
    def reduction(self) -> int | None:
        if self.case.op == "LinearParallelOperation":
            return 2 * self.specs[0].shape[-2 if self.request.params.get("transposeA") else -1]
        return super().reduction

    @property
    def _origin(self) -> str:
        return f"checkout {self._checkout.version}"

    def reconciled(self, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Sequence[Tensor]:
        """Our operator's choices would overrule the user's reference."""
        return expected

    def _computed(self, outputs: Specs | None) -> list[Tensor]:
        if self.case.op in plugins.REFERENCES:
            return super()._computed(outputs)
        self.aliases(outputs or ())
        _ = self.precision_type
        golden = self._golden(self.script.originals)
        if self.case.op == "SelfAttentionOperation" and len(golden) == 2:
            self.third_party = self._fitted([golden.pop()], self.inputs, outputs)
        return self._fitted(golden, self.inputs, outputs)

    def _golden(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        results = self._call("golden", [x.clone() for x in inputs], self.request.params_json)
        if results is None or not len(results):
            raise Unsupported(f"the checkout's {self.case.op}.golden gives nothing")
        try:
            return [torch.as_tensor(result).detach().cpu() for result in results]
        except (TypeError, RuntimeError) as error:
            raise FarmError(f"{self.case.op}.golden must return a list of tensors") from error

    def _fitted(
        self, golden: list[Tensor], inputs: Sequence[Tensor], outputs: Specs | None
    ) -> list[Tensor]:
        """ATB's runner compares no shapes or 8-bit dtypes, so references are careless of both."""
        if outputs == ():
            golden, outputs = [*golden, *inputs[len(golden) :]], self.specs
        specs = list(outputs or ())
        # Some rows declare another shape than inference gives. A reference that has the latter
        # keeps it, since an output of either shape is then accepted.
        known = zip(golden, specs, self.case.outputs or (), self._inferred or (), strict=False)
        for index, (tensor, spec, declared, inferred) in enumerate(known):
            if spec.shape == declared.shape and tensor.shape == inferred.shape:
                specs[index] = replace(spec, shape=inferred.shape)
        return [*map(_as_output, golden, specs), *golden[len(specs) :]]


def _spec_of(tensor: Tensor) -> TensorSpec:
    return TensorSpec(DType(dtype_name(tensor.dtype)), tuple(tensor.shape))


def _as_output(tensor: Tensor, spec: TensorSpec) -> Tensor:
    if "float8" in spec.dtype and tensor.dtype in (torch.int8, torch.uint8):
        tensor = tensor.view(torch_dtype(spec.dtype))
    return tensor.reshape(spec.shape) if tensor.numel() == spec.elements else tensor
