"""The `atb` provider: ATB's own library, through the `OperationTorch` class of its test build."""

import hashlib
import json
import os
import socket
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from farm.cases.model import CaseFile
from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.devices.base import Device
from farm.devices.npu import Npu
from farm.errors import FarmError, describe
from farm.operators.checks import Refusal
from farm.operators.nz import from_nz, shape_when_cast
from farm.operators.status import Code
from farm.process.reaper import MARK
from farm.providers.base import PROVIDERS, Specs
from farm.providers.buffers import Buffers, layout_of
from farm.providers.host_data import host_data
from farm.providers.staged import InputSource, NativeProvider, Request, StagedCall
from farm.tensors.dtypes import same_bits

_LIBRARY = "libatb_test_framework.so"
_ORDERED = {"LCCL_DETERMINISTIC": "1", "HCCL_DETERMINISTIC": "true"}
_HOST_SAMPLES = 21


class Native(NativeProvider):
    def __init__(self, device: Device) -> None:
        if not isinstance(device, Npu):
            raise FarmError(f"provider atb needs --device npu, not {device.kind}")
        super().__init__(device)
        home = os.environ.get("ATB_HOME_PATH")
        if not home:
            raise FarmError("provider atb needs ATB_HOME_PATH; source ATB's set_env.sh")
        self._library = Path(home, "lib", _LIBRARY)
        if not self._library.is_file():
            raise FarmError(f"{self._library} is missing; ATB's `testframework` build makes it")
        device.runtime.config.allow_internal_format = True
        try:
            torch.classes.load_library(str(self._library))
        except (OSError, RuntimeError) as error:
            cause = describe(error.__cause__ or error)
            raise FarmError(f"{self._library} does not load: {cause}") from error
        self._choose_meeting_point()

    def _choose_meeting_point(self) -> None:
        """Gives this process's collectives names of their own, since ATB's are host-wide.

        The mark in the suffix lets the reaper remove the semaphores of killed ranks. The port
        stays bound, so that nothing else is given it. LCCL can still listen on it.
        """
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.meeting_variables = {
            "ATB_SHARE_MEMORY_NAME_SUFFIX": f"_farm{os.environ.get(MARK, '')}_{os.getpid()}",
            "LCAL_COMM_ID": f"127.0.0.1:{self._reserved.getsockname()[1]}",
        }
        os.environ.update(self.meeting_variables)

    def create(self, request: Request) -> StagedCall:
        if request.op in ("AllReduceOperation", "AllGatherOperation"):
            os.environ.update(_ORDERED)
        return _NativeCall(self.device, request)

    def versions(self) -> dict[str, str]:
        """The kernels lie in the libraries beside the one that is loaded, so all are hashed."""
        digest = hashlib.sha256()
        for path in sorted(filter(Path.is_file, self._library.parent.glob("*.so"))):
            digest.update(CaseFile.of(path.name, path).digest.encode())
        return {"atb": digest.hexdigest()[:12]}


class _NativeCall(StagedCall):
    def __init__(self, device: Device, request: Request) -> None:
        self._device = device
        self._request = request
        self._operation: Any = torch.classes.OperationTorch.OperationTorch(request.op)
        self._staged = False
        self.buffers = Buffers(device)
        self.buffers.zeros_are_promised = True  # ATB's runner zeroes every output.
        _answer(self._operation.set_param(request.params_json))

    def infer(self, source: InputSource) -> Specs:
        self._source = source
        if script := source.script:
            self.inputs, self.originals = script.inputs, script.originals
            for method, arguments in script.calls:
                getattr(self._operation, method)(*arguments)
        else:
            self._place_inputs()
        answer = _answer(self._operation.infer_shape(self.inputs))
        columns = (answer.get(key, ()) for key in ("dtype", "shape", "format"))
        return tuple(
            TensorSpec(DType.coded(dtype), tuple(shape), MemoryFormat(memory_format))
            for dtype, shape, memory_format in zip(*columns, strict=True)
        )

    def _place_inputs(self) -> None:
        self.originals = list(self._source.inputs)
        self.inputs = [self._placed(index) for index in range(len(self.originals))]

    def _placed(self, index: int) -> Tensor:
        tensor, spec = self._source.inputs[index], self._source.specs[index]
        is_weight = (self._request.op, index) == ("LinearOperation", 1)
        if not (is_weight and spec.format is MemoryFormat.FRACTAL_NZ and spec.rank == 4):
            return self.buffers.put(f"input {index}", tensor, spec.format)
        # The host holds it in NZ order already, and the device would reorder that once more.
        matrix = from_nz(tensor).squeeze(0).contiguous()
        self.originals = [*self.originals[:1], matrix.view(spec.shape), *self.originals[2:]]
        return self.buffers.put(f"input {index}", matrix, spec.format).reshape(spec.shape)

    def setup(self, outputs: Specs | None) -> None:
        assert outputs is not None
        self._send_host_data()
        self._specs = outputs
        self.buffers.layout = layout_of(outputs, with_formats=True)
        self._outputs = self.buffers.outputs()
        self._set_up()

    def _send_host_data(self) -> None:
        request, source = self._request, self._source
        if not source.script and (data := host_data(request.op, request.params, source.inputs)):
            self._operation.set_varaintpack_param(json.dumps(data))

    def _set_up(self) -> float:
        answer = _answer(self._operation.setup(self.inputs, self._outputs))
        self._workspace = answer["workspace_size"]
        return float(answer["setup_time"])

    def stage(self) -> None:
        self._outputs = self.buffers.outputs()
        if self._staged:
            if self._source.script:
                self.inputs = list(map(self._restored, self.inputs, self.originals))
            else:
                self._place_inputs()
                self._send_host_data()
            self._set_up()
        else:
            self._aliases = self._source.aliases(self._specs)
        self._staged = True
        for output, source in self._aliases.items():
            self._outputs[output] = self.inputs[source]

    def _restored(self, placed: Tensor, original: Tensor) -> Tensor:
        """An input that was written is made anew, since a 950 cannot copy into an NZ tensor."""
        if same_bits(original, self._device.fetch(placed)):
            return placed
        whole = original.reshape(shape_when_cast(placed))
        return self._device.put(whole, self._device.format_of(placed)).reshape(placed.shape)

    def execute(self) -> Sequence[Tensor]:
        self._execute()
        return self._outputs

    def _execute(self) -> dict[str, Any]:
        return _answer(self._operation.execute_sync(self.inputs, self._outputs, self._workspace))

    def launch(self) -> Sequence[Tensor]:
        """Unlike `execute_sync`, this neither waits nor allocates. It hides its status."""
        self._operation.execute_out(self.inputs, self._outputs)
        return self._outputs

    def workspace_bytes(self) -> int:
        return int(self._workspace)

    def host_times_us(self) -> dict[str, float]:
        samples = [{"setup_time": self._set_up(), **self._execute()} for _ in range(_HOST_SAMPLES)]
        return {
            part: statistics.median(sample[f"{part}_time"] for sample in samples)
            for part in ("setup", "execute", "sync")
        }


def _answer(text: str) -> dict[str, Any]:
    answer: dict[str, Any] = json.loads(text)
    if status := answer["result"]:
        if status not in list(Code):
            raise RuntimeError(f"the library returned the unknown status {status}")
        raise Refusal(Code(status), "")
    return answer


PROVIDERS.add("atb", Native)
