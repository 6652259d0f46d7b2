import pytest

import farm
from tests.support.rows import add_row, row, run_row

DECLARED = {"OutNum": "1", "OutDType": "float16", "OutFormat": "nd", "OutShape": "4,8"}


@farm.reference("TripleOperation")
def triple(inputs, params):
    return [inputs[0].float() * params["by"]["times"]]


@farm.implementation("TripleOperation", provider="tripler")
def add_thrice(inputs, params):
    params["by"]["times"] = 0  # Its own copy.
    return [inputs[0] * 3]


@farm.reference("HalveOperation")
def halve(inputs, params):
    inputs[0].mul_(0.5)


@farm.implementation("HalveOperation", provider="tripler")
def halve_unless_lazy(inputs, params):
    inputs[0].div_(params["by"])


@pytest.mark.parametrize("provider", ["torch", "tripler"])
def test_a_reference_teaches_an_operator(provider):
    outcome = run_row(row("Triple", {"by": {"times": 3}}, "4,8", **DECLARED), provider=provider)
    assert (outcome.status, outcome.accuracy.elements) == ("passed", 32)
    assert "plugin" in outcome.reference


def test_an_implementation_is_held_to_the_reference():
    cells = row("Triple", {"by": {"times": 4}}, "4,8", **DECLARED)
    assert run_row(cells, provider="tripler").status == "failed"


@pytest.mark.parametrize(("by", "status"), [(2, "passed"), (1, "failed")])
def test_a_taught_operator_may_work_in_place(by, status):
    cells = row("Halve", {"by": by}, "4,8", OutNum="0")
    assert run_row(cells, provider="tripler").status == status


def test_a_reference_that_forgets_to_return_is_no_identity():
    outcome = run_row(row("Halve", {}, "4,8", **DECLARED))
    assert outcome.status == "error"
    assert "must return a list of tensors" in outcome.reason


def test_a_reference_that_raises_is_no_fault_of_the_operator():
    assert run_row(row("Triple", {}, "4,8", **DECLARED), provider="tripler").status == "error"


def test_a_taught_operator_has_no_rules_to_pass_a_negative_row():
    cells = row("Triple", {}, "4,8", ExpectedError="I:NO_ERROR")
    assert run_row(cells).status == "unsupported"


def test_an_operator_that_the_plugin_lacks_is_not_made_up_for():
    assert run_row(add_row(), provider="tripler").status == "unsupported"


def test_registration_refuses_a_wrong_signature_and_a_built_in_name():
    with pytest.raises(farm.FarmError, match=r"must take \(inputs, params\)"):
        farm.reference("TripleOperation")(lambda inputs: inputs)
    with pytest.raises(farm.FarmError, match="built-in"):
        farm.implementation("TripleOperation", provider="atb")(triple)
