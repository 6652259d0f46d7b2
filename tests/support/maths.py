"""Calling an operator's maths and rules directly."""

import numpy as np
import torch

from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.socs import Soc
from farm.tensors.dtypes import dtype_name
from tests.support.rows import row, run_row


def draw(*shape, low=-2.0, high=2.0, dtype=torch.float16, seed=0):
    values = np.random.default_rng([seed, *shape]).uniform(low, high, shape)
    return torch.from_numpy(values).to(dtype)


def exact(*tensors):
    """As float64 arrays, for maths that owes nothing to torch."""
    arrays = [tensor.double().numpy() for tensor in tensors]
    return arrays if len(arrays) > 1 else arrays[0]


def compute(name, params, *inputs, soc="Ascend910B", nz=()):
    """The reference's outputs. The provider's must be close, and both as the rules infer them."""
    op = rules.create(OPERATORS[f"{name}Operation"], params, Soc(soc))
    specs = [
        TensorSpec(
            DType.named(dtype_name(tensor.dtype)),
            tuple(tensor.shape),
            MemoryFormat.FRACTAL_NZ if index in nz else MemoryFormat.ND,
        )
        for index, tensor in enumerate(inputs)
    ]
    inferred = rules.infer(op, specs)
    before = [tensor.clone() for tensor in inputs]
    op.check_values(*inputs)
    results = [exact(r) for r in op.model_copy(update={"promoted": True}).compute(*inputs)]
    for result, eager, spec in zip(results, op.compute(*inputs), inferred, strict=True):
        assert result.shape == spec.shape
        np.testing.assert_allclose(exact(eager), result, rtol=2**-7, atol=2**-7)
    assert all(map(torch.equal, before, inputs)), "the maths changed an input"
    return results if len(results) > 1 else results[0]


def close(actual, expected, tolerance=1e-5):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def same_codes(actual, values):
    """`values` rounded and saturated to int8, give or take the rare one that lies on a half."""
    difference = np.abs(actual - np.clip(np.rint(values), -128, 127))
    assert difference.max() <= 1
    assert difference.mean() < 0.03


def ending(name, params, shapes, dtypes="float16", soc="Ascend910B", **cells):
    """Where the rules stop a row, in short: `I:DIM`, `C:PARAM`, or `ok`."""
    fills = ";".join(["random"] * len(shapes.split(";")))
    cells = {"ExpectedError": "S:NO_ERROR", "DataGenType": fills, **cells}
    actual = run_row(row(name, params, shapes, dtypes, **cells), soc).actual_error
    short = actual.replace("ERROR_INVALID_", "").replace("TENSOR_", "")
    return "ok" if short == "S:NO_ERROR" else short
