"""Where a TTK row's inputs and expected outputs come from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farm.errors import BadCell, FarmError, TooLarge, Unsupported, describe
from farm.execution import process_state
from farm.execution.apis.names import resolve
from farm.execution.context import Context
from farm.execution.user_code import needing_packages
from farm.execution.variation import OWN, Variation, Varied
from farm.execution.workload import Goldens
from farm.files import code_version
from farm.formats.ttk import inputs, specs
from farm.formats.ttk.arguments import Arguments
from farm.formats.ttk.binding import Binding, Tensors, bind
from farm.formats.ttk.case import Operand, TtkCase, TtkMode
from farm.formats.ttk.values import torch_dtype
from farm.providers import plugins
from farm.providers.buffers import shares_memory
from farm.tensors import draws
from farm.tensors.dtypes import same_bits
from farm.tensors.promotion import promoted
from farm.tensors.results import flattened


@dataclass(frozen=True, kw_only=True)
class TtkGoldens(Goldens):
    dtypes: list[torch.dtype] | None = None
    """Only the API itself can tell what its outputs' dtypes should be."""
    untouched: frozenset[int] = frozenset()
    """The slots that it is known to leave alone."""
    updated: frozenset[int] = frozenset()
    """The input slots that it is known to change."""
    resized: frozenset[int] = frozenset()


class TtkData:
    def __init__(self, case: TtkCase, binding: Binding, context: Context) -> None:
        self.case = case
        self.binding = binding
        self.context = context
        self.settings = context.settings
        self.spec = specs.find(case, context.plugins)
        self.varied: Varied[Tensors] = Varied()
        self._own_stream = draws.Draws(self.settings.seed, case.case_id)
        self._effects: dict[Variation, TtkGoldens] = {}

    @property
    def effects(self) -> TtkGoldens:
        """What the reference did to the present inputs, once it has run. It has no tensors."""
        return self._effects.get(self.varied.variation) or TtkGoldens((), "")

    @property
    def _stream(self) -> draws.Draws:
        return self.varied.variation.stream(self._own_stream)

    @property
    def buffers(self) -> Tensors:
        """On the host, by slot. No provider is ever handed these very tensors."""
        return self.varied.get(self._made_buffers)

    def gradient(self, index: int, output: Tensor) -> Tensor:
        """As in TTK it is all ones. With other inputs it is random, and exact in every float."""
        variation, shape = self.varied.variation, tuple(output.shape)
        if variation == OWN:
            return torch.ones_like(output)
        stream = self._stream.fork("gradient", index)
        values = (
            (stream.uniform(shape, -64, 64).round() / 64) if variation.draw else torch.ones(shape)
        )
        floats = (torch_dtype(each.dtype) for each in self.case.operands)
        narrow = next((dtype for dtype in floats if dtype.is_floating_point), output.dtype)
        return variation.nudged(values.to(narrow), stream).to(output)

    def _made_buffers(self) -> Tensors:
        buffers = [
            [self._buffer(each, index, place) for place, each in enumerate(slot.operands)]
            for index, slot in enumerate(self.case.slots)
        ]
        views = Arguments(
            self.case, self.binding, buffers, lambda buffer, _: buffer.detach(), self.gradient
        ).tensors
        with torch.no_grad():
            for index, value in self.binding.contents.items():
                present = [tensor for tensor in views[index] if tensor is not None]
                inputs.assign(present, value, is_list=self.case.slots[index].is_list)
            if customize := self.spec.get("customize_inputs"):
                self.seed()
                inputs.replace(views, self._hook(customize, views))
        nudged, stream = self.varied.variation.nudged, self._stream
        return [
            [x if x is None else nudged(x, stream.fork(slot, place)) for place, x in enumerate(row)]
            for slot, row in enumerate(buffers)
        ]

    def seed(self) -> None:
        """For operators and hooks that draw from the global generators."""
        seed = int(self._stream.fork("global").rng.randint(1 << 31))
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)

    @torch.inference_mode(False)  # A plugin may have turned it on, and gradients would be lost.
    def expected(self, *, promote: bool) -> TtkGoldens:
        """By `golden_api`, else by a plugin, else by the same API on the CPU."""
        golden, allowed = self.spec.get("golden"), self.settings.allow_packages
        if name := self.case.golden_api:
            expected = self._of_other_api(name, allowed, promote)
        elif isinstance(golden, str):
            expected = self._of_other_api(golden, (*allowed, golden.partition(".")[0]), promote)
        elif golden:
            returned = self._hook(golden, self._call(self.binding, promote).tensors)
            expected = TtkGoldens(flattened(returned), _named("spec", promote))
        elif function := plugins.REFERENCES.get(self.case.op):
            kernel = plugins.as_kernel(function, self.case.attributes)
            tensors = self._call(self.binding, promote).of_kernel(kernel)()
            expected = TtkGoldens(
                tensors, _named(f"plugin {code_version.version(function)}", promote)
            )
        elif self.case.mode is TtkMode.ACLNN:
            raise Unsupported(f"no reference: no plugin has a golden for {self.case.op}")
        else:
            expected = self._of_same_api(promote)
        if not expected.tensors:
            raise FarmError(f"the reference ({expected.source}) gave no tensor")
        if expected.views is None and not self.varied.variation.nudge:
            expected = self._with_effects_of_api(expected)
        self._effects[self.varied.variation] = replace(expected, tensors=())
        provider, api = self.settings.provider, self.binding.api
        if provider == "torch" and process_state.as_users_see(api.function) is api.function:
            from_kernel = expected.source == f"{api.name} on the CPU"
        else:
            is_plain = expected.source.startswith("plugin") and not promote
            from_kernel = is_plain and plugins.is_own_reference(provider, self.case.op)
        expected = replace(expected, from_kernel=from_kernel and self.context.device.kind == "cpu")
        source = f"draws v{draws.VERSION}, ttk inputs v{inputs.VERSION}, {expected.source}"
        if golden or self.spec.get("customize_inputs"):
            source += f", spec {self.spec.version}"
        return replace(
            expected, tensors=[t.detach().to_dense() for t in expected.tensors], source=source
        )

    def _with_effects_of_api(self, expected: TtkGoldens) -> TtkGoldens:
        """Another reference gives the values, but torch shows what a kernel may write or alias."""
        if self.case.mode is TtkMode.ACLNN:
            untouched = set(range(len(self.case.slots))).difference(self.binding.written)
            return replace(expected, untouched=frozenset(untouched))
        if self.case.op.startswith("torch.") and self.settings.provider in plugins.IMPLEMENTATIONS:
            with suppress(BadCell, Unsupported, TooLarge):
                own = self._evaluated(self.binding, promote=False)
                return replace(own, tensors=expected.tensors, source=expected.source, dtypes=None)
        return expected

    def acceptable(self, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> list[torch.dtype]:
        """The outputs' due dtypes, where another API's result, of any width, is the reference.

        An output earns no looser tolerance by being narrower than the row's own floats.
        """
        stated = {torch_dtype(each.dtype) for each in self.case.operands}
        stated |= {each for each in self.binding.given.values() if isinstance(each, torch.dtype)}
        halves = (
            {torch.float16, torch.bfloat16} if any(d.is_floating_point for d in stated) else set()
        )

        def due(got: torch.dtype, wide: torch.dtype) -> torch.dtype:
            alike = (got.is_floating_point, got.is_complex) == (
                wide.is_floating_point,
                wide.is_complex,
            )
            return got if alike and got not in halves - stated else wide

        pairs = [due(got.dtype, wide.dtype) for got, wide in zip(actual, expected, strict=False)]
        return pairs + [tensor.dtype for tensor in expected[len(pairs) :]]

    def _buffer(self, operand: Operand | None, slot: int, place: int) -> Tensor | None:
        if operand is None:
            return None
        if slot in self.binding.results and self.binding.overload.outs:
            return torch.ones(operand.storage).to(torch_dtype(operand.dtype))
        stream = self._stream.fork(slot, place)
        drawn = inputs.generate(operand, stream, self.settings.input_dist)
        return self.varied.variation.changed(drawn, stream)

    def _hook(self, hook: Any, tensors: Tensors) -> Any:
        assert self.spec.path
        with needing_packages(self.spec.path):
            return specs.call(
                hook,
                self.binding,
                tensors,
                self.case,
                golden_mode=self.settings.golden_mode,
                short_soc_version=self.context.soc.value,
            )

    def _of_other_api(self, name: str, allowed: tuple[str, ...], promote: bool) -> TtkGoldens:
        api = replace(resolve(name, "cpu", allowed), backward=self.binding.api.backward)
        other = self._on_cpu(bind(api, self.case, with_outs=False), promote)
        return TtkGoldens(other.tensors, other.source)

    def _of_same_api(self, promote: bool) -> TtkGoldens:
        try:
            resolve(self.case.op, "cpu", self.settings.allow_packages)
            return self._on_cpu(self.binding, promote)
        except Unsupported as error:
            raise Unsupported(
                f"no reference: {error}; golden_api or a spec can give one"
            ) from error

    def _on_cpu(self, binding: Binding, promote: bool) -> TtkGoldens:
        """The CPU lacks some narrow dtypes, and some APIs take nothing wider."""
        try:
            plain = self._evaluated(binding, promote=False)
        except (BadCell, Unsupported) as error:
            if isinstance(error, BadCell) and self.context.device.kind == "cpu":
                raise
            return replace(self._evaluated(binding, promote=True), dtypes=None)
        if promote:
            with suppress(BadCell, Unsupported):
                wide = self._evaluated(binding, promote=True)
                if [t.shape for t in wide.tensors] == [t.shape for t in plain.tensors]:
                    return replace(plain, tensors=wide.tensors, source=wide.source)
        return plain

    def _evaluated(self, binding: Binding, *, promote: bool) -> TtkGoldens:
        call, name = self._call(binding, promote), binding.api.name
        try:
            tensors = call.of_api(binding.api.function, "cpu")()
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            raise _refusal(name, error) from error
        slots = list(enumerate(zip(self.buffers, call.buffers, strict=True)))
        same = frozenset(slot for slot, pair in slots if all(map(_same, *pair)))
        writable = {*binding.results, *binding.written, *self.case.inplace_slots}
        outs = binding.results if binding.overload.outs else ()
        given = [buffer for slot in call.buffers for buffer in slot if buffer is not None]
        views = [i for i, t in enumerate(tensors) if any(shares_memory(t, x) for x in given)]
        return TtkGoldens(
            tensors,
            _named(f"{name} on the CPU", promote),
            dtypes=[tensor.dtype for tensor in tensors],
            views=views,
            untouched=same - writable,
            updated=frozenset(s for s, _ in slots if not (promote or s in same or s in outs)),
            resized=frozenset(s for s, pair in slots if any(map(_differ_in_size, *pair))),
        )

    def _call(self, binding: Binding, promote: bool) -> Arguments:
        dtypes = [each.dtype for slot in self.buffers for each in slot if each is not None]

        def place(buffer: Tensor, operand: Operand) -> Tensor:
            return buffer.to(promoted(buffer.dtype, dtypes) if promote else buffer.dtype, copy=True)

        self.seed()
        return Arguments(self.case, binding, self.buffers, place, self.gradient)


def _named(source: str, is_promoted: bool) -> str:
    return f"{source}, promoted" if is_promoted else source


def _same(before: Tensor | None, after: Tensor | None) -> bool:
    return before is None or after is None or same_bits(before, after)


def _differ_in_size(before: Tensor | None, after: Tensor | None) -> bool:
    return before is not None and after is not None and before.numel() != after.numel()


def _refusal(api_name: str, error: Exception) -> Unsupported | TooLarge | FarmError:
    if isinstance(error, NotImplementedError) or "not implemented for" in str(error):
        return Unsupported(f"the CPU cannot run {api_name} like this: {describe(error)}")
    if "can't allocate memory" in str(error):
        return TooLarge(f"too large: the outputs of {api_name} do not fit in memory")
    return BadCell("api_name", f"{api_name} refuses the row's arguments: {describe(error)}")
