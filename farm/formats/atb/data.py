"""Where a row's inputs and expected outputs come from."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import dropwhile

import torch
from torch import Tensor

from farm.cases.inputs import Input, InputFill
from farm.errors import FarmError, Unsupported
from farm.execution import memory
from farm.execution.context import Context
from farm.execution.variation import OWN, Variation, Varied
from farm.files import code_version
from farm.formats.atb import checked, tensor_dump
from farm.formats.atb.case import AtbCase
from farm.operators import rules
from farm.operators.base import OPERATORS, Collective, Operator, is_customized
from farm.operators.checks import Refusal
from farm.precision.rule import PrecisionType
from farm.providers import plugins
from farm.providers.base import Specs
from farm.providers.staged import Request, Script
from farm.tensors import draws
from farm.tensors.dtypes import cast, torch_dtype

_BLOCK = 1 << 16
"""Elements of a pointwise reference worked out at a time, so that they stay in the cache."""


class AtbData:
    """The farm's own: its operators, plugins' references and the row's tensor files."""

    def __init__(self, case: AtbCase, request: Request, context: Context) -> None:
        self.case = case
        self.request = request
        self.context = context
        self.has_rules = OPERATORS.find(case.op) is not None
        self.operator: Operator | None = None
        """None unless our rules accept the parameters and the inputs."""
        self.third_party: list[Tensor] | None = None
        """A second opinion that came with the reference."""
        self._declared: Sequence[Input] = case.inputs
        self._varied: Varied[list[Tensor]] = Varied()
        self._inferred: Specs | None = None
        self._why_no_reference = f"the farm has no operator {case.op}"
        try:
            if operator := checked.created(request):
                self._declared = rules.customized(operator, case.inputs)
                self._inferred = checked.inferred(request, self._declared_specs)
                self.operator = None if self._inferred is None else operator
            if request.waived:
                self._why_no_reference = "no reference: the farm's maths does not cover this call"
        except (Refusal, Unsupported) as error:
            self._why_no_reference = f"no reference for a call outside the farm's rules: {error}"

    @property
    def knows_operator(self) -> bool:
        return self.has_rules or self.case.op in plugins.REFERENCES or bool(self.case.output_files)

    # The inputs

    @cached_property
    def _declared_specs(self) -> Specs:
        return tuple([tensor.spec for tensor in self._declared])

    @property
    def specs(self) -> Specs:
        return self._declared_specs

    @property
    def inputs(self) -> list[Tensor]:
        """This rank's, on the host. No provider is ever handed these very tensors."""
        return self._varied.get(self._made_inputs)

    def _made_inputs(self) -> list[Tensor]:
        if self._varied.variation == OWN:
            self._check_fits()
        return self._inputs_of(self.context.rank)

    def vary(self, variation: Variation) -> bool:
        """Recorded outputs hold only for the row's own inputs. Raises BadCell for illegal ones."""
        if variation != OWN and any(self.case.output_files):
            return False
        self._varied.variation = variation
        if self.operator and variation != OWN and not variation.nudge:
            ranks = range(self.case.ranks)  # Every rank must come to the same answer.
            for inputs in map(self._inputs_of, ranks) if len(ranks) > 1 else [self.inputs]:
                self.operator.check_values(*inputs)
        return True

    @property
    def script(self) -> Script | None:
        return None

    def outputs(self, stated: Specs | None) -> Specs | None:
        """Returns the specs of the buffers, given those of the row or of inference."""
        return stated

    def aliases(self, outputs: Specs) -> Mapping[int, int]:
        return self.operator.aliases if self.operator else {}

    def check_inputs(self) -> None:
        """Makes them, and raises BadCell for values under which no result is right."""
        inputs = self.inputs
        if self.operator:
            self.operator.check_values(*inputs)

    def _check_fits(self) -> None:
        inputs, op = self._declared_specs, self.operator
        specs = [*inputs, *(self.case.outputs or self._inferred or ())]
        copies = self.case.ranks**2  # Each rank on the node makes every rank's inputs.
        memory.check_fits(
            self.context.device,
            elements=copies * sum([spec.elements for spec in specs]),
            nbytes=sum([spec.nbytes for spec in specs]),
            working_bytes=op.working_bytes(inputs) if op else 0,
        )

    def _inputs_of(self, rank: int) -> list[Tensor]:
        variation = self._varied.variation
        stream = variation.stream(self._stream(rank))
        made: Mapping[int, Tensor] = {}
        if self.operator and any(map(is_customized, self._declared)):
            made = self.operator.customize(self._declared, stream.fork("customize"))
        inputs = []
        for index, tensor in enumerate(self._declared):
            own, is_made = stream.fork(index), index in made and is_customized(tensor)
            is_fixed = tensor.fill in (InputFill.ZERO, InputFill.ONE)
            drawn = made[index] if is_made else self._plain(tensor, own)
            changed = variation.changed(drawn, own, free=not (is_made or is_fixed))
            inputs.append(variation.nudged(changed, own))
        return inputs

    def _stream(self, rank: int) -> draws.Draws:
        return draws.Draws(self.context.settings.seed, self.case.case_id, rank)

    def _plain(self, tensor: Input, stream: draws.Draws) -> Tensor:
        if tensor.file:
            return tensor_dump.load(self.context.locate(tensor.file))
        shape, dtype = tensor.spec.shape, torch_dtype(tensor.spec.dtype)
        if tensor.fill in (InputFill.ZERO, InputFill.ONE):
            return cast(torch.full(shape, float(tensor.fill is InputFill.ONE)), dtype)
        draw = stream.normal if self.context.settings.input_dist == "normal" else stream.uniform
        return draw(shape, tensor.low, tensor.high, dtype)

    # The reference

    @property
    def user_reference(self) -> Callable[[Sequence[Tensor]], list[Tensor]] | None:
        function = plugins.REFERENCES.get(self.case.op)
        if function is None:
            return None
        params, in_place = self.request.params, self.case.outputs == ()
        return lambda inputs: plugins.evaluate(function, inputs, params, in_place=in_place)

    @property
    def precision_type(self) -> PrecisionType:
        return self.operator.precision_type if self.operator else PrecisionType.COMPUTE_FLOAT

    @property
    def reduction(self) -> int | None:
        return self.operator.reduction(self._declared_specs) if self.operator else None

    @property
    def source(self) -> str:
        """Names the generator and the reference, with their versions."""
        parts = [self._origin]
        if self.case.output_files:
            parts.append("recorded outputs")
        if function := plugins.REFERENCES.get(self.case.op):
            parts.append(f"plugin {code_version.version(function)}")
        return ", ".join(parts)

    @property
    def _origin(self) -> str:
        maths = f"{self.case.op} v{self.operator.version}" if self.operator else "no operator"
        return f"draws v{draws.VERSION}, {maths}"

    def expected(self, outputs: Specs | None) -> list[Tensor]:
        """The outputs; or, for a call without any, every input as it should be afterwards."""
        files = self.case.output_files
        count = None if outputs is None else len(outputs or self.specs)
        recorded = {
            index: self._recorded(index) for index, file in enumerate(files[:count]) if file
        }
        if recorded and len(recorded) == (count or len(files)):
            return list(recorded.values())
        computed = self._computed(outputs)
        if count not in (None, len(computed)):
            raise FarmError(f"the reference gives {len(computed)} tensors, and the row has {count}")
        return [recorded.get(index, tensor) for index, tensor in enumerate(computed)]

    def _recorded(self, index: int) -> Tensor:
        """References broadcast, so a recording may have gained or lost leading dimensions of 1."""
        file = self.case.output_files[index]
        assert file
        tensor = tensor_dump.load(self.context.locate(file))
        if self._inferred and index < len(self._inferred):
            shape = self._inferred[index].shape
            if _trimmed(shape) == _trimmed(tensor.shape):
                return tensor.view(shape)
        return tensor

    def reconciled(self, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Sequence[Tensor]:
        """`expected`, but following `actual` where that made another legal choice."""
        if self.operator and [a.shape for a in actual] == [g.shape for g in expected]:
            return self.operator.reconcile(self.inputs, actual, expected)
        return expected

    def _computed(self, outputs: Specs | None) -> list[Tensor]:
        if function := plugins.REFERENCES.get(self.case.op):
            return plugins.evaluate(
                function, self.inputs, self.request.params, in_place=outputs == ()
            )
        if self.operator is None:
            raise Unsupported(self._why_no_reference)
        op = self.operator.model_copy(update={"promoted": True})
        if isinstance(op, Collective):
            everyone = [self._inputs_of(rank) for rank in range(self.case.ranks)]
            results = list(op.expect(everyone, self.context.rank))
        elif op.pointwise and _alike_and_large(self.inputs):
            results = _blockwise(op, self.inputs)
        else:
            results = list(op.compute(*self.inputs))
        if outputs != ():
            return results
        updated = dict(zip(op.updates, results, strict=True))
        return [updated.get(index, tensor) for index, tensor in enumerate(self.inputs)]


def _trimmed(shape: Sequence[int]) -> list[int]:
    return list(dropwhile(lambda length: length == 1, shape))


def _alike_and_large(inputs: Sequence[Tensor]) -> bool:
    return inputs[0].numel() > _BLOCK and all(x.shape == inputs[0].shape for x in inputs)


def _blockwise(op: Operator, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Widened operands and temporaries then take no memory to speak of."""
    blocks = list(zip(*(x.reshape(-1).split(_BLOCK) for x in inputs), strict=True))
    results = [first.new_empty(inputs[0].shape) for first in op.compute(*blocks[0])]
    targets = zip(*(result.view(-1).split(_BLOCK) for result in results), strict=True)
    for block, parts in zip(blocks, targets, strict=True):
        for part, values in zip(parts, op.compute(*block), strict=True):
            part.copy_(values)
    return results
