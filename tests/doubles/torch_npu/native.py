"""A strict double of ATB's `OperationTorch`, whose statuses and maths are the farm's own.

Whatever would kill the real library, or make it read the wrong memory, fails an assertion.
The source is ATB's tests/framework/c++/atb_torch/operation/operation_torch.cpp.
"""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import torch

from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.operators import rules
from farm.operators.base import OPERATORS, Collective, Operator
from farm.operators.checks import Refusal
from farm.operators.signature import F16, takes
from farm.socs import Soc
from farm.tensors.dtypes import cast, dtype_name
from torch_npu import formats, legal, meeting, trace
from torch_npu.state import Process, raise_fault, setting
from torch_npu.tensor import NpuTensor, sicken

WORKSPACE = 4096
TIMES = {"setup_time": 30, "execute_time": 20, "sync_time": 50}


class Private(Operator):
    """An operator that the library has and the farm lacks."""

    factor: float = 2

    def signatures(self):
        return [takes(F16).gives(F16)]

    def infer(self, x):
        return [x.shape]

    def compute(self, x):
        return [x.float() * self.factor]


def load_library(path):
    if not Path(path).read_text(errors="replace").startswith("Stands in"):
        raise OSError(f"{path}: invalid ELF header")
    assert Process.index is not None, "the device is selected before the library is loaded"
    torch.classes.OperationTorch = SimpleNamespace(OperationTorch=OperationTorch)


def _bound_inputs(name, host_data, count):
    """Which input each key of the host data is bound to (operation/hosttensor_binders)."""
    masked = bool(host_data.get("maskType"))
    if name == "PagedAttentionOperation":
        mla = bool(host_data.get("mlaVHeadSize"))
        following = 5 - mla + masked
        return {"contextLens": 4 - mla}, {"batchRunStatus": following, "qLens": following}
    if name == "MultiLatentAttentionOperation":
        return {"contextLens": 5}, {"qSeqlen": 6 + masked}
    if name == "SelfAttentionOperation":
        if host_data.get("CalcType") == 4:
            first = 4 if host_data.get("maskType") == 9 else 5
            return {"seqLen": first, "kvSeqLen": first + 1}, {}
        plain = count - (host_data.get("scaleType") == 1)
        plain -= {2: 5, 3: 4}.get(host_data.get("quantType"), 0)
        if plain == 6 and host_data.get("maskType") in (7, 8):
            return {"tokenOffset": 3, "seqLen": 4}, {}
        if plain <= 6:
            return {"seqLen": min(plain - 1, 4)}, {}
        first = 4 if plain == 7 else 5 if count == 8 else 6
        return {"tokenOffset": first, "seqLen": first + 1}, {}
    return {
        "AllGatherVOperation": {"sendCount": 1, "recvCounts": 2, "rdispls": 3},
        "AllToAllVV2Operation": {"sendCounts": 1, "sdispls": 2, "recvCounts": 3, "rdispls": 4},
        "ReduceScatterVOperation": {"sendCounts": 1, "sdispls": 2, "recvCount": 3},
        "LayerNormWithStrideOperation": {"strides": 3, "offset": 4},
        "RmsNormWithStrideOperation": {"strides": 2, "offset": 3},
    }.get(name, {}), {}


def _specs(tensors):
    """The library takes a tensor's tag for its format, and reads only NCHW as ND."""
    assert type(tensors) is list
    assert all(isinstance(tensor, NpuTensor) for tensor in tensors), "a tensor is on the host"
    assert all(tensor.is_contiguous() for tensor in tensors)
    return [
        TensorSpec(DType(dtype_name(t.dtype)), tuple(t.shape), MemoryFormat(t.acl_format or 2))
        for t in tensors
    ]


class OperationTorch:
    def __init__(self, name):
        self._name = name
        self._op = None
        self._host_data = {}
        self._set_up = None

    def _answer(self, stage, work):
        """DOUBLE_NPU_ATB spoils one stage, as in `S:abort`, `C:raise` or `E:26`."""
        spoilt, _, how = setting("ATB").partition(":")
        how = how if spoilt == stage else ""
        if how == "abort":
            os.abort()
        elif how == "hang":
            time.sleep(3600)
        elif how == "raise":
            raise RuntimeError("[json.exception.type_error.302] type must be number")
        elif how == "fault":
            raise_fault()
        elif how and how != "scribble":
            return json.dumps({"result": int(how)})
        assert stage == "C" or self._op, "a call after a failed set_param uses a null pointer"
        try:
            return json.dumps({"result": 0, **(work() or {})})
        except Refusal as refusal:
            return json.dumps({"result": refusal.code})

    def set_param(self, text):
        params = json.loads(text)
        kind = Private if self._name == "PrivateOperation" else OPERATORS.find(self._name)
        if kind is None:
            return json.dumps({"result": 1})

        def create():
            self._op = rules.create(kind, params, Soc.of_chip(torch.npu.get_device_name()))

        return self._answer("C", create)

    def set_varaintpack_param(self, text):
        assert self._op
        self._host_data = json.loads(text)

    def infer_shape(self, inputs):
        def infer():
            outputs = rules.infer(self._op, _specs(inputs))
            legal.check(self._name, self._op.soc, _specs(inputs))
            lists = {
                "dtype": [spec.dtype.code for spec in outputs],
                "format": [spec.format for spec in outputs],
                "shape": [spec.shape for spec in outputs],
            }
            return {"num": len(outputs), **(lists if outputs else {})}

        return self._answer("I", infer)

    def setup(self, inputs, outputs):
        def set_up():
            self._check_host_data(inputs)
            rules.setup(self._op, _specs(inputs), _specs(outputs))
            legal.check(self._name, self._op.soc, _specs(inputs), _specs(outputs))
            self._set_up = _specs(inputs)
            return {"workspace_size": WORKSPACE, "setup_time": TIMES["setup_time"]}

        return self._answer("S", set_up)

    def execute_sync(self, inputs, outputs, workspace_size):
        def execute():
            assert self._set_up == _specs(inputs), "every execution needs a setup before it"
            assert workspace_size == WORKSPACE
            self._set_up = None
            self._compute(inputs, outputs)
            return {key: TIMES[key] for key in ("execute_time", "sync_time")}

        return self._answer("E", execute)

    def execute_out(self, inputs, outputs):
        self._answer("O", lambda: self._compute(inputs, outputs))
        if setting("ATB") == "O:scribble":
            inputs[-1].host.add_(1)

    def _check_host_data(self, inputs):
        required, optional = _bound_inputs(self._name, self._host_data, len(inputs))
        for key, index in (required | optional).items():
            if index < len(inputs) and (key in required or key in self._host_data):
                values = inputs[index].host.flatten().tolist()
                due = values[0] if key.endswith("Count") else values
                assert self._host_data.get(key) == due, f"host data {key} is not input {index}"

    def _compute(self, inputs, outputs):
        # The farm's maths takes an NZ tensor of rank 4 or more in the order of its storage.
        op = self._op
        operands = [formats.as_stored(x.host) if x.dim() > 3 else x.host for x in inputs]
        _specs(outputs)
        for output, source in op.aliases.items():
            assert outputs[output] is inputs[source], f"output {output} must be input {source}"
        if self._name in ("AllReduceOperation", "AllGatherOperation"):
            assert os.environ["LCCL_DETERMINISTIC"] == "1"
            assert os.environ["HCCL_DETERMINISTIC"] == "true"
        if isinstance(op, Collective):
            meeting.meet(op)
        alone = isinstance(op, Collective) and not torch.distributed.is_initialized()
        results = op.expect([operands] * op.rank_size, op.rank) if alone else op.compute(*operands)
        targets = [tensor.host for tensor in outputs or [inputs[i] for i in op.updates]]
        for target, result in zip(targets, results, strict=True):
            count = min(target.numel(), result.numel())
            target.view(-1)[:count] = cast(result, target.dtype).flatten()[:count]
        sicken(targets)
        trace.launch(self._name.removesuffix("Operation").lower(), inputs, targets, aclnn=False)
