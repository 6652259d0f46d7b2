"""A small module in the shape of an ATB checkout's, which insists on the runner's order."""

import json
from enum import Enum

import numpy as np
import torch
import torch_npu
from generator_tables import DTYPES, FORMATS

OpTypes = Enum("OpTypes", "NA MOVE RAND COMPUTE_FLOAT")


class Plain:
    @staticmethod
    def random(shape, dtype, memory_format, limits, params):
        low, high = map(int, limits.split(","))
        values = torch.from_numpy(np.random.uniform(low, high, shape)) + torch.rand(shape) / 100
        return torch_npu.npu_format_cast(values.to(DTYPES[dtype]).npu(), FORMATS[memory_format])

    @staticmethod
    def zero(shape, dtype, memory_format, limits, params):
        zeros = torch.zeros(shape, dtype=DTYPES[dtype]).npu()
        return torch_npu.npu_format_cast(zeros, FORMATS[memory_format])

    @staticmethod
    def customize(shapes, index, *how):
        return Plain.random(shapes[index], *how)

    @staticmethod
    def golden(inputs, params):
        pass

    @staticmethod
    def get_op_type(params):
        return OpTypes[json.loads(params).get("type", "COMPUTE_FLOAT")]


class PrivateOperation(Plain):
    calls = ()

    @staticmethod
    def customize(shapes, index, *how):
        assert torch.npu.get_device_name().startswith("Ascend910B")
        PrivateOperation.calls = ["customize"]
        return Plain.random(shapes[index], *how)

    @staticmethod
    def case_preprocess(params, operation, inputs):
        PrivateOperation.calls.append("preprocess")

    @staticmethod
    def case_postprocess(params, operation, inputs, outputs):
        PrivateOperation.calls.append("postprocess")

    @staticmethod
    def golden(inputs, params):
        assert PrivateOperation.calls == ["customize", "preprocess", "postprocess"]
        return [inputs[0].mul_(json.loads(params).get("golden", 2)).float().numpy().ravel()]


class ElewiseOperation(Plain):
    """Replaces the declared shapes, and believes that an add subtracts if the row says so."""

    @staticmethod
    def customize(shapes, index, *how):
        return Plain.random([3, 32], *how)

    @staticmethod
    def golden(inputs, params):
        return [inputs[0].float() + json.loads(params).get("sign", 1) * inputs[1].float()]


class ActivationOperation(Plain):
    """A relu. `customize` invents a shape, and leaves it behind for `zero`."""

    @staticmethod
    def customize(shapes, index, *how):
        torch.npu.config.allow_internal_format = True
        ActivationOperation.shape = [5, 32]
        values = Plain.random([5, 32], "float16", *how[1:])
        return torch_npu.npu_dtype_cast(values if values.is_npu else values.npu(), torch.float32)

    @staticmethod
    def zero(shape, *how):
        return Plain.zero(getattr(ActivationOperation, "shape", shape), *how)

    @staticmethod
    def golden(inputs, params):
        return [inputs[0].relu()]


class LinearOperation(Plain):
    """Casts the weight while it is a matrix, and gives it its NZ shape afterwards."""

    @staticmethod
    def customize(shapes, index, *how):
        if index == 0:
            return Plain.random(shapes[0], *how)
        _, strips, rows, width = shapes[1]
        return Plain.random([rows, strips * width], *how).reshape(shapes[1])

    @staticmethod
    def golden(inputs, params):
        x, weight = inputs
        return [x.float() @ weight.reshape(weight.shape[2], -1).float().T]


class RmsNormOperation(Plain):
    """Has no reference."""


class UnpadOperation(Plain):
    """One sequence of eight tokens, without padding."""

    @staticmethod
    def customize(shapes, index, dtype, *how):
        return torch.full(shapes[index], 0 if index == 1 else 8, dtype=getattr(torch, dtype)).npu()

    @staticmethod
    def golden(inputs, params):
        return [inputs[0], inputs[1], torch.zeros(1, 8, dtype=torch.int32)]


class AccumulateOperation(Plain):
    @staticmethod
    def case_postprocess(params, operation, inputs, outputs):
        outputs[0] = inputs[1]

    @staticmethod
    def golden(inputs, params):
        return [inputs[0].float() + inputs[1].float()]


class PagedAttentionOperation(Plain):
    """With one key in a sequence, attention gives that key's value."""

    @staticmethod
    def customize(shapes, index, *how):
        if index < 3:
            return Plain.random(shapes[index], *how)
        return torch.full(shapes[index], index - 3, dtype=torch.int32).npu()

    @staticmethod
    def case_preprocess(params, operation, inputs):
        operation.set_varaintpack_param(json.dumps({"contextLens": inputs[4].tolist()}))

    @staticmethod
    def golden(inputs, params):
        return [inputs[2][0, :1]]
