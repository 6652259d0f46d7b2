"""Rows whose outputs are tiny, or whose inputs cannot tell a kernel from zeros."""

import pytest
import torch

from benchmarks import mutants, mutation
from benchmarks.harness import Options
from tests.support.planting import passes, run_with, why_it_fails
from tests.support.rows import add_row, row
from tests.support.ttk import e2e

SOFTMAXES = [
    *(
        row("Softmax", {"axes": [-1]}, shape, dtype, DataGenRange="-2,2")
        for shape, dtype in [("4,1000", "bf16"), ("8,4096", "float16"), ("4,16384", "float")]
    ),
    e2e("torch.softmax", "((4,4096),)", "('float16',)", attributes="{'dim':-1}"),
    e2e("torch.softmax", "((200,1000),)", "('bfloat16',)", attributes="{'dim':-1}"),
]


def zeros(inputs, params):
    return [torch.zeros_like(inputs[0])]


@pytest.mark.parametrize("cells", SOFTMAXES)
@pytest.mark.parametrize("fault", sorted(mutants.FAULTS.keys() - {"one wrong element"}))
def test_a_fault_in_tiny_values_fails(cells, fault):
    why_it_fails(lambda inputs, _: [mutants.with_fault(inputs[0].softmax(-1), fault)], cells)


@pytest.mark.parametrize("cells", SOFTMAXES)
def test_tiny_values_may_be_rounded_differently(cells):
    passes(lambda inputs, _: [mutants.one_ulp_off(inputs[0].softmax(-1))], cells)
    passes(lambda inputs, _: [inputs[0].exp() / inputs[0].exp().sum(-1, keepdim=True)], cells)


def test_the_reason_says_when_only_the_scale_check_failed():
    assert "fails only the check against its own scale" in why_it_fails(zeros, SOFTMAXES[0])
    assert "scale" not in why_it_fails(zeros, add_row())


def test_a_looser_tolerance_loosens_the_scale_check_too():
    def rough(inputs, params):
        return [inputs[0].softmax(-1) * 1.05]

    why_it_fails(rough, SOFTMAXES[2])
    passes(rough, SOFTMAXES[2], compare="atb", tolerance={"rtol": 0.1})


def test_spared_elements_may_not_be_the_whole_answer():
    peaked = e2e(
        "torch.softmax",
        "((4,2048),)",
        "('bfloat16',)",
        attributes="{'dim':-1}",
        input_data_ranges="((-2000,2000),)",
    )
    why_it_fails(zeros, peaked)


def test_terms_that_cancel_leave_room_for_their_rounding():
    close = {"DataGenType": "random;random", "DataGenRange": "1,1.001;-1.001,-1"}

    def add(inputs, params):
        return [mutants.one_ulp_off(inputs[0]) + inputs[1]]

    passes(add, add_row(**close))
    assert why_it_fails(zeros, add_row(**close)).startswith("on other inputs")


@pytest.mark.parametrize(
    "cells",
    [
        add_row(InDType="int32;int32", DataGenType="random;random", DataGenRange="0,1;0,1"),
        add_row(DataGenType="zero;zero"),
        add_row(DataGenType="random;random", DataGenRange="-1e-8,1e-8;-1e-8,1e-8"),
        e2e("torch.add", input_data_ranges="((0,0),(0,0))"),
    ],
)
def test_inputs_that_test_nothing_are_followed_by_others(cells):
    assert why_it_fails(zeros, cells).startswith("on other inputs")
    outcome = passes(lambda inputs, _: [inputs[0] + inputs[1]], cells)
    assert outcome.accuracy.error_ratio == 0  # The figures are those of the row's own inputs.


def test_a_condition_that_is_always_false_is_made_true_in_places():
    cells = row(
        "Where", {}, "8;8,8;1,8", "int8;float16;float16", DataGenType="random;random;random"
    )
    cells["DataGenRange"] = "0,1;-5,5;-5,5"
    why_it_fails(lambda inputs, _: [inputs[2].expand(8, 8).clone()], cells)


def test_other_inputs_are_legal_ones():
    seen = []

    def gather(inputs, params):
        seen.append(int(inputs[1].max()))
        return [inputs[0][inputs[1]]]

    cells = row("Gather", {}, "1,8;5", "float16;int64", DataGenType="random;random")
    passes(gather, cells | {"DataGenRange": "0,0;0,1"})
    assert seen == [0, 0]


def test_a_row_that_zeros_pass_on_any_inputs_says_so():
    outcome = passes(zeros, e2e("torch.zeros_like", "((4,8),)"))
    assert "zeros would pass" in outcome.details["notes"][0]


def differentiated(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.detach()
            return forward(x)

        @staticmethod
        def backward(context, gradient):
            return backward(context.x, gradient)

    return lambda inputs, _: [Function.apply(inputs[0])]


@pytest.mark.parametrize("mode", ["Enable", "Promote"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_backward_kernel_must_use_the_gradient_that_comes_in(dtype, mode):
    def status(api, forward, backward, **cells):
        cells = e2e(f"torch.{api}.backward", "((8,16),)", f"('{dtype}',)", **cells)
        return run_with(differentiated(forward, backward), cells, golden_mode=mode).status

    def of_softmax(x, gradient):
        y = x.softmax(-1)
        return y * (gradient - (y * gradient).sum(-1, keepdim=True))

    assert status("exp", torch.exp, lambda x, gradient: x.exp() * gradient) == "passed"
    assert status("exp", torch.exp, lambda x, gradient: x.exp()) == "failed"
    softmax, last = ("softmax", lambda x: x.softmax(-1)), {"attributes": "{'dim':-1}"}
    assert status(*softmax, of_softmax, **last) == "passed"
    assert status(*softmax, lambda x, gradient: torch.zeros_like(x), **last) == "failed"


def test_the_mutation_benchmark_meets_its_targets_on_the_demo_on_both_nights():
    figures = list(mutation.measure(Options()))
    assert list(mutation.measure(Options(), second_night=True)) == figures
    assert len(figures) == 13
    assert [str(figure) for figure in figures if "MISSED" in str(figure)] == []


@pytest.mark.parametrize(
    "cells",
    [
        add_row(DataGenRange="-5,5;-1e-5,5e-5"),
        e2e("torch.add", input_data_ranges="((-5, 5), (-1e-6, 1e-6))"),
    ],
)
def test_an_operand_that_is_too_small_to_show_cannot_be_ignored(cells):
    assert "on other inputs" in why_it_fails(lambda inputs, params: [inputs[0].clone()], cells)
    assert "on other inputs" in why_it_fails(lambda inputs, params: [torch.sub(*inputs)], cells)
    passes(lambda inputs, params: [torch.add(*inputs)], cells)


def test_roundings_that_other_inputs_forgive_are_not_held_against_the_scale():
    def three_ulps_high(inputs, params):
        total = inputs[0] + inputs[1]
        return [total * (1 + 3 * torch.finfo(total.dtype).eps)]

    passes(three_ulps_high, add_row(InDType="bf16;bf16", DataGenRange="0,0;0,0"))
