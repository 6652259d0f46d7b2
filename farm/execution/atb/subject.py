"""One provider's call on one row, taken through its stages."""

from contextlib import nullcontext

from torch import Tensor

from farm.cases.atb.status import Ending, Stage
from farm.execution import memory
from farm.execution.atb.oracle import Oracle
from farm.execution.runner import KernelError, under_test
from farm.providers.base import Call
from farm.tensors.dtypes import same_bits


class Subject:
    call: Call

    def __init__(self, provider: str, oracle: Oracle) -> None:
        self.provider = oracle.context.provider(provider)
        self.stage = Stage.CREATE
        """The last that was begun, and so the one that a Refusal belongs to."""
        self.outputs = oracle.case.outputs
        self._oracle = oracle
        self._device = oracle.context.device

    def advance(self, until: Ending) -> None:
        """Through the stages before E, as far as `until` goes."""
        native, oracle = self.provider.native, self._oracle
        # What goes wrong in our rules, or in making inputs, is no fault of the provider's.
        blamed = under_test if native else nullcontext
        with blamed(self._device):
            self.call = self.provider.create(oracle.request)
        if not until.reaches(Stage.INFER):
            return
        self.stage = Stage.INFER
        if native:
            _ = oracle.inputs
        with blamed(self._device):
            inferred = self.call.infer(oracle)
        if not until.reaches(Stage.SETUP):
            return
        self.stage = Stage.SETUP
        self.outputs = inferred if self.outputs is None else self.outputs
        if native:
            nbytes = sum(spec.nbytes for spec in self.outputs or ())
            memory.check_fits(self._device, elements=0, nbytes=nbytes)
        with blamed(self._device):
            self.call.setup(self.outputs)
        if until.reaches(Stage.EXECUTE):
            self.stage = Stage.EXECUTE
            self.call.bind()

    def execute(self, *, as_timed: bool = False) -> list[Tensor]:
        """One execution on fresh inputs: its outputs, or without any its inputs, on the host."""
        call, device = self.call, self._device
        with under_test(device):
            call.stage()
            results: object = call.launch() if as_timed else call.execute()
            device.synchronize()
            if self.outputs == ():
                results = call.inputs
            if not isinstance(results, list | tuple) or not all(
                isinstance(result, Tensor) for result in results
            ):
                given = type(results).__name__
                raise KernelError(f"the operator must return a list of tensors, not {given}")
            if strays := [result.device.type for result in results if not device.holds(result)]:
                raise KernelError(f"an output lies on the {strays[0]}, not on the {device.kind}")
            return [device.fetch(result) for result in results]

    def stray_write(self) -> int | None:
        """The first input that the last execution changed, though it had no business to."""
        op = self._oracle.operator
        if op is None and self.outputs == ():
            return None  # Every input is compared with the reference.
        writable = {*self._oracle.aliases(self.outputs or ()).values(), *(op.updates if op else ())}
        pairs = enumerate(zip(self.call.originals, self.call.inputs, strict=True))
        for index, (before, after) in pairs:
            if index not in writable and not same_bits(before, self._device.fetch(after)):
                return index
        return None
