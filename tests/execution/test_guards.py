"""Kernels whose first answer is right, but which misuse memory, timing or chance."""

import ctypes
import itertools
import time

import pytest
import torch

import farm
from farm.devices.accelerator import Accelerator
from farm.errors import FarmError
from farm.execution.context import Context
from farm.formats.ttk.case import as_perf
from farm.outcome import Timing
from tests.support.planting import BRIEF, passes, run_with, why_it_fails
from tests.support.rows import add_row, row
from tests.support.ttk import e2e, run_case, to_case

PERF = {"TestType": "Performance"}
ADDS = [add_row(shape="7,65"), e2e("torch.add")]


def add(inputs, params):
    return [inputs[0] + inputs[1]]


def add_into(inputs, params, outputs):
    torch.add(*inputs, out=outputs[0])


@pytest.mark.parametrize("cells", [*ADDS, add_row(**PERF), e2e("torch.add", dtypes="('int32',)")])
def test_a_plugin_can_fill_the_farms_outputs(cells):
    passes(add_into, cells, repeats=2, timing=BRIEF)
    passes(add_into, cells, golden_mode="Promote", timing=BRIEF)


def test_only_an_implementation_takes_outputs():
    with pytest.raises(FarmError, match="must take"):
        farm.reference("ElewiseOperation")(add_into)


@pytest.mark.parametrize("cells", [add_row(DataGenType="zero;zero"), *ADDS])
def test_an_output_that_the_farm_made_starts_as_poison(cells):
    def all_but_one_row(inputs, params, outputs):
        outputs[0][1:] = inputs[0][1:] + inputs[1][1:]

    assert "NaN" in why_it_fails(all_but_one_row, cells)


@pytest.mark.parametrize("shape", ["2,8", "16,1024", "300,1024"])
@pytest.mark.parametrize("cells", [{}, PERF])
@pytest.mark.parametrize("memory", ["new", "kept", "given"])
def test_a_stale_answer_is_never_left_in_memory(shape, cells, memory):
    launches, kept = itertools.count(), {}

    def tiring(inputs, params, outputs):
        a, b = inputs
        out = {"given": outputs[0], "kept": kept.setdefault(0, torch.empty_like(a))}.get(memory)
        out = torch.empty_like(a) if out is None else out
        rows = 1 if next(launches) else len(a)
        torch.add(a[:rows], b[:rows], out=out[:rows])
        return [out]

    why_it_fails(tiring, add_row(shape=shape, **cells), repeats=1 if cells else 2, timing=BRIEF)


@pytest.mark.parametrize("cells", ADDS)
@pytest.mark.parametrize("victim", ["input 1", "output 0"])
@pytest.mark.parametrize("side", ["past the end", "before the start"])
def test_a_write_beside_a_tensor_fails(cells, victim, side):
    def overrunning(inputs, params, outputs):
        add_into(inputs, params, outputs)
        tensor = inputs[1] if victim == "input 1" else outputs[0]
        offset = tensor.nbytes if side == "past the end" else -tensor.itemsize
        # It copies what lies beside input 0, as a loop that runs once too often does.
        ctypes.memmove(tensor.data_ptr() + offset, inputs[0].data_ptr() + offset, tensor.itemsize)

    assert why_it_fails(overrunning, cells) == f"the operator wrote {side} of {victim}"


@pytest.mark.parametrize(
    "key",
    [
        lambda x: x.shape,
        lambda x: x.data_ptr(),
        lambda x: (id(x), x._version),
    ],
)
@pytest.mark.parametrize("fill", ["random;random", "one;one"])
def test_a_remembered_answer_fails(key, fill):
    answers = {}

    def remembering(inputs, params):
        if key(inputs[0]) not in answers:
            answers[key(inputs[0])] = inputs[0] + inputs[1]
        return [answers[key(inputs[0])].clone()]

    why_it_fails(remembering, add_row(DataGenType=fill, **PERF), baseline="torch", timing=BRIEF)


def test_a_kernel_that_is_wrong_only_while_it_is_timed_fails():
    last = [None]

    def lazy_when_hurried(inputs, params):
        # The trial wipes each result that it checks, and none between two timed launches.
        hurried = last[0] is not None and not last[0].isnan().any()
        last[0] = inputs[0].clone() if hurried else inputs[0] + inputs[1]
        return [last[0]]

    reason = why_it_fails(lazy_when_hurried, add_row(**PERF), timing=BRIEF)
    assert reason.startswith("while timed")


@pytest.mark.parametrize("api", ["torch.Tensor.neg_", "torch.rand_like"])
def test_a_launch_without_a_fixed_answer_can_be_timed(api):

    outcome = run_case(as_perf(to_case(e2e(api, "((4,8),)"))), timing=BRIEF)
    assert (outcome.status, outcome.deterministic) == ("passed", True), outcome.reason


@pytest.mark.parametrize("launches", [2, 3])
def test_timed_updates_may_cancel_each_other(launches, monkeypatch):
    def timed(context, launch, *_):
        for _ in range(launches):
            launch()
        return Timing(1.0, "host-clock/warm")

    monkeypatch.setattr(Context, "time", timed)
    outcome = run_case(as_perf(to_case(e2e("torch.Tensor.neg_", "((4,8),)"))))
    assert outcome.status == "passed", outcome.reason


def test_a_kernel_may_not_replace_the_clock(monkeypatch):
    real = time.perf_counter_ns
    monkeypatch.setattr(time, "perf_counter_ns", real)

    def slowing_the_clock(inputs, params):
        time.perf_counter_ns = lambda: real() // 2
        return add(inputs, params)

    reason = why_it_fails(slowing_the_clock, add_row(**PERF), timing=BRIEF)
    assert reason.endswith("the operator's code replaced time.perf_counter_ns")


class TwoStreams:
    """A card's runtime on a simulated clock. Events lie on the first stream."""

    def __init__(self):
        self.host = self.first = self.second = 0

    def synchronize(self, index):
        self.host = max(self.host, self.first, self.second) + 15

    def Event(self, enable_timing):  # noqa: N802
        runtime = self

        class Event:
            def record(self):
                self.at = max(runtime.host, runtime.first)

            def synchronize(self):
                pass

            def elapsed_time(self, other):
                return (other.at - self.at) / 1000

        return Event()


@pytest.mark.parametrize("stream", ["first", "second"])
def test_work_on_a_side_stream_is_inside_the_time(stream):
    class Card:
        index, runtime = 0, TwoStreams()
        synchronize = Accelerator.synchronize

    def work():
        setattr(Card.runtime, stream, getattr(Card.runtime, stream) + 100)

    assert Accelerator.time_us(Card(), work, 10) == pytest.approx(1000)


@pytest.mark.parametrize(
    "returned", [lambda x: x, lambda x: x.view(x.shape), lambda x: torch.from_numpy(x.numpy())]
)
@pytest.mark.parametrize(
    "cells", [row("Transpose", {"perm": [0, 1]}, "4,8"), e2e("torch.clone", "((4,8),)")]
)
def test_a_new_tensor_may_not_be_an_input(cells, returned):
    assert "shares the memory of input 0" in why_it_fails(lambda x, _: [returned(x[0])], cells)
    passes(lambda inputs, _: [inputs[0].clone()], cells)


def test_a_view_may_share_its_input():
    passes(lambda inputs, _: [inputs[0].t()], e2e("torch.t", "((4,8),)"))


@pytest.mark.parametrize("cells", [{}, {"golden_api": "torch.add"}])
def test_an_in_place_call_must_change_its_tensor(cells):
    cells = e2e("torch.Tensor.add_", **cells)
    passes(lambda inputs, _: [inputs[0].add_(inputs[1])], cells)
    assert "left it unchanged" in why_it_fails(add, cells)


def test_an_update_too_small_to_see_must_still_be_made():
    cells = e2e("torch.Tensor.add_", input_data_ranges="((1,2),(0,1e-12))")
    why_it_fails(lambda inputs, _: [inputs[0]], cells)


def test_repeats_are_compared_bit_for_bit():
    launches = itertools.count()

    def jittering(inputs, params):
        total = inputs[0] + inputs[1]
        total.view(torch.int16)[0, next(launches) % 64] += 1
        return [total]

    assert passes(jittering, add_row()).deterministic is None
    assert passes(jittering, add_row(), repeats=2).deterministic is False
    assert passes(add, add_row(), deterministic=True).deterministic is True
    assert "--deterministic" in why_it_fails(jittering, add_row(), deterministic=True)
    assert run_with(jittering, add_row(**PERF), timing=BRIEF).deterministic is False
