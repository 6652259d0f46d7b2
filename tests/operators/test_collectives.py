"""What each rank must get, against NumPy; then four processes get it for real, over gloo."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist

from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.running import run_case
from tests.support.maths import close, draw, ending, exact
from tests.support.moving import create
from tests.support.rows import row, to_case

FOUR = {"rank": 0, "rankSize": 4}
FUSED = {**FOUR, "backend": "lcoc"}
XS = [draw(4, 8, seed=rank) for rank in range(4)]
WEIGHTS = [draw(6, 8, seed=rank) for rank in range(4)]
X, W = np.array(exact(*XS)), np.array(exact(*WEIGHTS)).transpose(0, 2, 1)


def expected(name, params, rank, *inputs):
    return exact(create(name, params).expect(list(zip(*inputs, strict=True)), rank)[0])


def grid(inner):
    return {**FUSED, "type": 4, "twoDimTPInfo": {"agDim": 2, "rsDim": 2, "innerDimIsAg": inner}}


@pytest.mark.parametrize(
    ("name", "params", "due"),
    [
        ("Broadcast", {"rankRoot": 3}, X[3]),
        ("AllGather", {}, X),
        ("AllReduce", {}, X.sum(0)),
        ("AllReduce", {"allReduceType": "prod"}, X.prod(0)),
        ("AllReduce", {"allReduceType": "min"}, X.min(0)),
        ("ReduceScatter", {"reduceType": "max"}, X.max(0)[1:2]),
        ("AllToAll", {}, X[:, 1]),
        ("AllToAll", {"backend": "lccl", "transpose": True}, X[:, :, 2:4].reshape(16, 2)),
    ],
)
def test_what_rank_one_gets(name, params, due):
    close(expected(name, FOUR | params, 1, XS), due)


def test_integer_sums_wrap_but_quantised_ones_do_not():
    xs = [torch.full((16,), 100, dtype=torch.int8)] * 4
    assert expected("AllReduce", FOUR, 0, xs)[0] == 400 - 512
    params = {**FOUR, "backend": "lccl", "quantType": 1, "outDataType": 1}
    scale, offset = torch.tensor([[0.5], [2]]).half()
    assert expected("AllReduce", params, 0, xs, [scale] * 4, [offset] * 4)[0] == 204


@pytest.mark.parametrize(
    ("params", "due"),
    [
        (FOUR, (X @ W).sum(0)),
        ({**FUSED, "type": 1}, (X @ W).sum(0)[1:2]),
        ({**FUSED, "type": 2}, np.concatenate(X) @ W[1]),
        ({**FUSED, "type": 3}, X[1] @ W[1]),
        (grid(1), X[0] @ W[1] + X[2] @ W[3]),
        (grid(0), X[2] @ W[0] + X[3] @ W[1]),
    ],
)
def test_linear_parallel_on_rank_one(params, due):
    close(expected("LinearParallel", params, 1, XS, WEIGHTS), due)


def test_linear_parallel_dequantises_a_weight_by_group():
    weight, bias = draw(8, 6, low=-9, high=9, dtype=torch.int8), torch.ones(2, 6).half()
    scale, residual = torch.tensor([[0.5] * 6, [2] * 6]).half(), draw(6)
    quantised = {"quantType": 2, "quantGroupSize": 5, "transWeight": False, "hasResidual": True}
    inputs = [[tensor] * 4 for tensor in (XS[0], weight, bias, scale, residual)]
    real = (exact(weight) + 1) * np.array([0.5] * 5 + [2] * 3)[:, None]
    close(
        expected("LinearParallel", FUSED | quantised, 0, *inputs), 4 * X[0] @ real + exact(residual)
    )


@pytest.mark.parametrize(
    ("params", "dtype", "soc", "due"),
    [
        ({"rank": 4}, "float16", "Ascend910B", "C:PARAM"),
        ({"backend": "lccl"}, "float16", "Ascend950", "C:PARAM"),
        ({"backend": "lccl"}, "int64", "Ascend910B", "I:DTYPE"),
        ({"allReduceType": "prod"}, "int16", "Ascend910B", "I:DTYPE"),
        ({}, "int16", "Ascend910B", "ok"),
    ],
)
def test_checks(params, dtype, soc, due):
    alone = {"rank": 0, "rankSize": 1}
    assert ending("AllReduce", alone | params, "4", dtype, soc) == due


INT8 = {**FUSED, "quantType": 1, "outDataType": 1}
ROWS = [
    *(
        row(name, FOUR, "4,8", dtype, DataGenRange="-100,100")
        for name in ("Broadcast", "AllGather", "AllReduce", "ReduceScatter", "AllToAll")
        for dtype in ("float16", "bf16", "int8", "int16")
    ),
    row("AllToAll", {**FOUR, "backend": "lccl", "transpose": True}, "3,8"),
    *(row("LinearParallel", {**FUSED, "type": kind}, "4,32;6,32") for kind in range(4)),
    *(row("LinearParallel", grid(inner), "1,4,32;6,32") for inner in (0, 1)),
    row("LinearParallel", INT8, "4,32;6,32;6;6", "int8;int8;int32;int64"),
]


def run_rank(rank, meeting):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", meeting, timedelta(seconds=120), world_size=4, rank=rank)
    outcomes = [run_case(to_case(cells), Context(Cpu(), rank=rank)) for cells in ROWS]
    dist.barrier()
    return [(outcome.status.value, outcome.reason) for outcome in outcomes]


def test_four_ranks_get_it_over_gloo(tmp_path):
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
        ranks = list(pool.map(run_rank, range(4), [(tmp_path / "meeting").as_uri()] * 4))
    assert ranks == [[("passed", None)] * len(ROWS)] * 4
