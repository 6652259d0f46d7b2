import pytest
import torch
from pydantic import ValidationError

from farm.formats.custom.evaluation.gates import compare
from farm.formats.custom.job import Gate

GOLDEN = torch.linspace(1, 2, 100_000, dtype=torch.float64)


def status(rule, answer, golden=GOLDEN, dtype=torch.float32, quantized=False):
    gate = Gate.model_validate(rule)
    return compare(gate, answer, [golden], [golden.to(dtype)], quantized=quantized).status


def with_errors(count, value=5.0):
    answer = GOLDEN.float()
    answer[:count] = value
    return [answer]


@pytest.mark.parametrize(
    ("rule", "bad", "expected"),
    [("A", 9, "passed"), ("A", 10, "failed"), ("B", 0, "passed"), ("B", 1, "failed")],
)
def test_rule_a_needs_more_than_its_rate_and_rule_b_every_element(rule, bad, expected):
    assert status(rule, with_errors(bad)) == expected


@pytest.mark.parametrize("rule", "ABC")
def test_one_nan_fails_under_every_rule(rule):
    assert status(rule, with_errors(1, torch.nan)) == "failed"


def test_rule_c_allows_a_multiple_of_the_references_own_error():
    slightly_off = [GOLDEN.float() * (1 + 2e-6)]
    assert status("B", slightly_off) == "passed"
    assert status("C", slightly_off) == "failed"
    assert status("C", [GOLDEN.float()]) == "passed"


def test_a_blank_tail_is_not_among_what_rule_a_spares():
    answer = GOLDEN.float()
    answer[-3:] = 0
    assert status("A", [answer]) == "failed"


@pytest.mark.parametrize("rule", "AB")
def test_zeros_do_not_pass_for_tiny_outputs(rule):
    tiny = GOLDEN * 1e-7
    assert status(rule, [torch.zeros(len(tiny))], tiny) == "failed"
    assert status(rule, [tiny.float()], tiny) == "passed"


@pytest.mark.parametrize("answer", [[], [GOLDEN], [GOLDEN.float()[:-1]], [GOLDEN.float()] * 2])
def test_the_count_dtype_and_shape_of_outputs_must_agree(answer):
    assert status("A", answer) == "failed"


def test_integers_are_exact_unless_quantised():
    golden = torch.arange(100, dtype=torch.int8)
    assert status("A", [golden + 1], golden, torch.int8) == "failed"
    assert status("A", [golden + 1], golden, torch.int8, quantized=True) == "passed"
    assert status("A", [golden + 2], golden, torch.int8, quantized=True) == "failed"


def test_only_rule_a_gates_on_speed_by_default():
    assert [Gate.model_validate(rule).min_speedup for rule in "abc"] == [1.5, None, None]
    with pytest.raises(ValidationError, match="belongs to rule A"):
        Gate(rule="B", match_rate=0.9)
