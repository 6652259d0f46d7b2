"""Where a row's inputs and expected outputs come from."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import torch
from torch import Tensor

from farm.cases.atb.case import AtbCase, Fill, Input
from farm.cases.specs import TensorSpec
from farm.errors import FarmError, Unsupported
from farm.execution.context import Context
from farm.operators import rules
from farm.operators.base import OPERATORS, Collective, Operator, is_customized
from farm.operators.checks import Refusal
from farm.precision.rule import PrecisionType
from farm.providers import plugins
from farm.providers.base import Request
from farm.tensors import atb_dump, draws
from farm.tensors.dtypes import cast, torch_dtype


class Oracle:
    """The farm's own: its operators, plugins' references and the row's tensor files."""

    def __init__(self, case: AtbCase, request: Request, context: Context) -> None:
        self.case = case
        self.request = request
        self.context = context
        self.operator: Operator | None = None
        """None for an unknown operator, and where the rules refuse the parameters."""
        if kind := OPERATORS.find(case.op):
            with suppress(Refusal, Unsupported):
                self.operator = rules.create(kind, request.params, request.soc)

    @property
    def knows_operator(self) -> bool:
        return self.has_rules or self.case.op in plugins.REFERENCES or bool(self.case.output_files)

    @property
    def has_rules(self) -> bool:
        return OPERATORS.find(self.case.op) is not None

    @cached_property
    def declared(self) -> Sequence[Input]:
        return (
            rules.customized(self.operator, self.case.inputs) if self.operator else self.case.inputs
        )

    @cached_property
    def specs(self) -> list[TensorSpec]:
        return [tensor.spec for tensor in self.declared]

    @cached_property
    def inputs(self) -> list[Tensor]:
        """This rank's, on the host. No provider is ever handed these very tensors."""
        return self._inputs_of(self.context.rank)

    @property
    def precision_type(self) -> PrecisionType:
        return self.operator.precision_type if self.operator else PrecisionType.COMPUTE_FLOAT

    @property
    def source(self) -> str:
        """Names the generator and the reference, with their versions."""
        maths = f"{self.case.op} v{self.operator.version}" if self.operator else "no operator"
        if self._recorded:
            maths += ", recorded outputs"
        elif function := plugins.REFERENCES.get(self.case.op):
            maths += f", plugin {plugins.version(function)}"
        return f"draws v{draws.VERSION}, {maths}"

    def expected(self, *, in_place: bool) -> list[Tensor]:
        """The outputs; or, for a call without any, every input as it should be afterwards."""
        files = self.case.output_files
        recorded = [atb_dump.load(self.context.locate(file)) if file else None for file in files]
        if self._recorded:
            return [tensor for tensor in recorded if tensor is not None]
        computed = self.computed(in_place=in_place)
        recorded += [None] * len(computed)
        return [
            own if given is None else given for own, given in zip(computed, recorded, strict=False)
        ]

    def computed(self, *, in_place: bool) -> list[Tensor]:
        if function := plugins.REFERENCES.get(self.case.op):
            results = function(
                [tensor.clone() for tensor in self.inputs], dict(self.request.params)
            )
            if not isinstance(results, list | tuple) or not all(
                isinstance(r, Tensor) for r in results
            ):
                raise FarmError(f"the reference {function.__name__} must return a list of tensors")
            return [result.detach() for result in results]
        if self.operator is None or not self.legal:
            raise Unsupported(f"no reference for {self.case.op} with these arguments")
        op = self.operator.model_copy(update={"promoted": True})
        if isinstance(op, Collective):
            everyone = [self._inputs_of(rank) for rank in range(self.case.ranks)]
            results = list(op.expect(everyone, self.context.rank))
        else:
            results = list(op.compute(*self.inputs))
        if not in_place:
            return results
        updated = dict(zip(op.updates, results, strict=True))
        return [updated.get(index, tensor) for index, tensor in enumerate(self.inputs)]

    @property
    def _recorded(self) -> bool:
        """Files give every expected tensor."""
        files, outputs = self.case.output_files, self.case.outputs
        needed = len(outputs or self.case.inputs) if outputs is not None else self._inferred_count
        return bool(files) and all(files) and len(files) >= needed

    @property
    def _inferred_count(self) -> int:
        if self.operator is None or not self.legal:
            return 1
        return len(rules.infer(self.operator, self.specs) or self.specs)

    @cached_property
    def legal(self) -> bool:
        """The rules accept the parameters and the inputs, so the operator's methods apply."""
        if self.operator is None:
            return False
        try:
            rules.infer(self.operator, self.specs)
        except (Refusal, Unsupported):
            return False
        return True

    def _inputs_of(self, rank: int) -> list[Tensor]:
        stream = draws.Draws(self.context.settings.seed, self.case.case_id, rank)
        made = {}
        if self.operator and any(map(is_customized, self.declared)) and self.legal:
            made = dict(self.operator.customize(self.declared, stream.fork("customize")))
        return [
            made[index]
            if index in made and is_customized(tensor)
            else self._plain(tensor, stream.fork(index))
            for index, tensor in enumerate(self.declared)
        ]

    def _plain(self, tensor: Input, stream: draws.Draws) -> Tensor:
        if tensor.file:
            return atb_dump.load(self.context.locate(tensor.file))
        shape, dtype = tensor.spec.shape, torch_dtype(tensor.spec.dtype)
        if tensor.fill in (Fill.ZERO, Fill.ONE):
            return cast(torch.full(shape, float(tensor.fill is Fill.ONE)), dtype)
        draw = stream.normal if self.context.settings.input_dist == "normal" else stream.uniform
        return draw(shape, tensor.low, tensor.high, dtype)
