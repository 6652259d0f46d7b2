"""For the operators that move data, where tests state whole tensors."""

import torch

from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.socs import Soc
from tests.support.maths import exact


def ints(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


def counting(*shape, dtype=torch.float16):
    """1, 2, 3, ...: each element tells where it came from."""
    return torch.arange(1, torch.Size(shape).numel() + 1).view(shape).to(dtype)


def create(name, params, soc="Ascend910B"):
    return rules.create(OPERATORS[f"{name}Operation"], params, Soc(soc))


def updated(name, params, *inputs, soc="Ascend910B"):
    """The new values of the inputs that an operator without outputs writes."""
    op, before = create(name, params, soc), [tensor.clone() for tensor in inputs]
    op.check_values(*inputs)
    results = op.compute(*inputs)
    assert all(map(torch.equal, before, inputs)), "the maths changed an input"
    return exact(*results)
