"""One provider's call on one ATK case."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import islice

import torch
from torch import Tensor

from farm.errors import Unsupported, describe
from farm.execution import guards
from farm.execution.workload import Call
from farm.formats.atk import arguments
from farm.formats.atk.data import AtkData
from farm.formats.atk.references import ACLNN_SIDE, ExecutorReference, FunctionReference, is_lack
from farm.formats.atk.stand_in import InputDataset
from farm.providers.aclnn import Aclnn
from farm.providers.aclnn.kernel import AclnnKernel
from farm.providers.base import Kernel, KernelRequest
from farm.providers.buffers import Buffers
from farm.providers.described import DescribedCall, OutputTensor
from farm.providers.eager import Eager
from farm.providers.fused import Fused
from farm.tensors.results import flattened


class AtkCall(Call):
    buffers: Buffers
    _kernel: Kernel

    def __init__(self, provider: str, current: Callable[[], AtkData]) -> None:
        """`current` gives the inputs that the workload uses at that moment."""
        self._name, self._current = provider, current
        data = current()
        case, self._device = data.case, data.context.device
        self._provider = data.context.provider(provider)
        self.runs_reference = isinstance(self._provider, Eager | Fused)
        """The kernel is the reference's own code, on the device."""
        names = [case.function] if isinstance(self._provider, Fused) else [case.op, case.function]
        self._op = next(filter(self._provider.implements, names), "")
        if not self._op:
            raise Unsupported(f"provider {provider} has no {case.op}")
        if isinstance(self._provider, Aclnn):
            self._provider.prototype(case.op)  # An operator that is missing costs no inputs.
        self.buffers = Buffers(self._device)
        self._bound_to = ""
        self._prepare(data)

    def _prepare(self, data: AtkData) -> None:
        """Binds the kernel again only if an executor or the data has changed the call."""
        self._data, (self._given, layouts) = data, self._inputs_of(data)
        described = DescribedCall(
            arguments.described(data.case, self._given, layouts), self._results(data, layouts)
        )
        if repr(described) != self._bound_to:
            params = arguments.params(data.case, self._given)
            self._kernel = self._provider.kernel(
                KernelRequest(
                    self._op,
                    params,
                    self._reference_kernel,
                    buffers=self.buffers,
                    described=described,
                )
            )
            self._bound_to = repr(described)

    def _inputs_of(self, data: AtkData) -> tuple[InputDataset, list[str | None]]:
        """Returns the kernel's arguments, and the formats of its inputs and then its outputs."""
        given, adapted = data.edited, None
        if isinstance(data.reference, ExecutorReference) and not self.runs_reference:
            with data.reference.blamed():
                given = data.started(ACLNN_SIDE if isinstance(self._provider, Aclnn) else "cpu")[1]
                adapted = data.reference.adapt(given)
            given = given.mapped(lambda tensor: tensor.detach().cpu())
        count = len(given.tensors()) + len(data.evaluation.results)
        layouts = list(islice(arguments.stated_layouts(data.case), count))
        if adapted:  # Such an adapter nearly always gives every tensor the same format.
            layouts = adapted + adapted[:1] * (count - len(adapted))
        return given, layouts

    def _results(self, data: AtkData, layouts: Sequence[str | None]) -> list[OutputTensor | None]:
        results, places = data.evaluation.results, iter(range(len(data.dtypes)))
        return [
            None
            if each is None
            else OutputTensor(
                tuple(each.shape), data.dtypes[i := next(places)], data.narrower(i), layout
            )
            for each, layout in zip(results, layouts[-len(results) :], strict=True)
        ]

    def stage(self) -> None:
        if (data := self._current()) is not self._data:
            self._prepare(data)
        self._originals = self._given.tensors()
        self._inputs = [self.buffers.put(f"input {i}", x) for i, x in enumerate(self._originals)]
        if self.runs_reference and not isinstance(data.reference, FunctionReference):
            side = "gpu" if self._device.kind == "cuda" else self._device.kind
            self._compute = data.started(side, self._device.name)[0]
        else:
            data.seed()
        if isinstance(data.reference, FunctionReference):
            self._compute = data.reference.as_kernel

    def _reference_kernel(self, *inputs: Tensor) -> list[Tensor]:
        remaining = iter(inputs)
        data = self._given.mapped(lambda _: next(remaining))
        with nullcontext() if inputs else torch.device(self._device.name):
            return flattened(self._compute(data))

    def execute(self) -> Sequence[Tensor]:
        on_card = self.runs_reference and self._device.kind != "cpu"
        is_executor = isinstance(self._data.reference, ExecutorReference)
        lack = f"{self._name} cannot compute this on the {self._device.kind}"
        try:
            results = self._kernel(*self._inputs)
        except Exception as error:
            # Many executors have a branch only for the CPU.
            lacks_branch = is_executor and not isinstance(error, RuntimeError)
            if on_card and not self._device.classify(error) and (is_lack(error) or lacks_branch):
                raise Unsupported(f"{lack}: {describe(error)}") from error
            raise
        if on_card and is_executor and not (results and all(map(self._device.holds, results))):
            raise Unsupported(f"{lack}: the executor gives no result there")
        if results is None or (isinstance(results, list) and not results):
            return [self._inputs[index] for index in sorted(self._writable())]
        return results

    def workspace_bytes(self) -> int:
        return self._kernel.workspace_bytes if isinstance(self._kernel, AclnnKernel) else 0

    def stray_write(self) -> str | None:
        writable = self._writable()
        inputs = zip(range(len(self._inputs)), self._originals, self._inputs, strict=True)
        return guards.changed_input(self._device, (x for x in inputs if x[0] not in writable))

    def _writable(self) -> set[int]:
        writable = self._data.case.updated & set(range(len(self._inputs)))
        if isinstance(self._kernel, AclnnKernel):
            writable = self._kernel.written
        return writable | self._data.evaluation.changed
