"""One provider's call on one ATB row, taken through its stages."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import count

from torch import Tensor

from farm.execution import guards, memory
from farm.execution.blame import under_test
from farm.execution.workload import Call
from farm.formats.atb.checked import CheckedCall
from farm.formats.atb.data import AtbData
from farm.operators.status import Ending, Stage
from farm.providers.staged import NativeProvider, StagedCall


class AtbCall(Call):
    _staged: StagedCall

    def __init__(self, provider: str, data: AtbData) -> None:
        self._provider = data.context.provider(provider)
        self.native = isinstance(self._provider, NativeProvider)
        self.reached = Stage.CREATE
        """The last stage that was begun. A Refusal belongs to this stage."""
        self.outputs = data.case.outputs
        self._data = data
        self._device = data.context.device

    def advance(self, until: Ending) -> None:
        """Goes through the stages before E, as far as `until` goes."""
        provider, data = self._provider, self._data
        # An error in the farm's rules, or in making inputs, is not the provider's fault.
        blamed = under_test if self.native else nullcontext
        with blamed(self._device):
            if isinstance(provider, NativeProvider):
                self._staged = provider.create(data.request)
            else:
                self._staged = CheckedCall(provider, data.request)
        self.buffers = self._staged.buffers
        if not until.reaches(Stage.INFER):
            return
        self.reached = Stage.INFER
        if self.native:
            _ = data.inputs
        with blamed(self._device):
            inferred = self._staged.infer(data)
        if not until.reaches(Stage.SETUP):
            return
        self.reached = Stage.SETUP
        self.outputs = data.outputs(inferred if self.outputs is None else self.outputs)
        if self.native:
            nbytes = sum(spec.nbytes for spec in self.outputs or ())
            memory.check_fits(self._device, elements=0, nbytes=nbytes)
        with blamed(self._device):
            self._staged.setup(self.outputs)
        if until.reaches(Stage.EXECUTE):
            self.reached = Stage.EXECUTE
            self._staged.bind()

    def stage(self) -> None:
        self._staged.stage()

    def execute(self) -> Sequence[Tensor]:
        results = self._staged.execute()
        return self._staged.inputs if self.outputs == () else results

    def launch(self) -> Sequence[Tensor]:
        results = self._staged.launch()
        return self._staged.inputs if self.outputs == () else results

    def stray_write(self) -> str | None:
        op = self._data.operator
        if op is None and self.outputs == ():
            return None  # Every input is compared with the reference.
        writable = {*self._data.aliases(self.outputs or ()).values(), *(op.updates if op else ())}
        inputs = zip(count(), self._staged.originals, self._staged.inputs)
        return guards.changed_input(self._device, (i for i in inputs if i[0] not in writable))

    def workspace_bytes(self) -> int:
        return self._staged.workspace_bytes()

    def host_times_us(self) -> dict[str, float]:
        return self._staged.host_times_us()
