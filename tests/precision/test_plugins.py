import pytest

import farm
from farm.precision.methods import METHODS
from tests.support.verdicts import passes, verdict


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    METHODS.names()
    monkeypatch.setattr(METHODS, "_entries", dict(METHODS._entries))


def test_a_ratio_for_each_element_with_options():
    @farm.comparison("absolute")
    def absolute(actual, expected, limit=0.5):
        return (actual - expected).abs() / limit

    accuracy = verdict("absolute", [[1, 2], [3, 5]], [[1, 2], [3, 4]]).accuracy
    assert (accuracy.error_ratio, accuracy.bad_elements, accuracy.worst_index) == (2, 1, (1, 1))
    assert passes("absolute", [5], [4], options={"limit": "1"})


def test_a_plugin_cannot_pass_a_stray_nan():
    farm.comparison("lenient")(lambda actual, expected: 0.0)
    assert passes("lenient", [1, 7], [1, 2])
    assert not passes("lenient", [1, float("nan")], [1, 2])


def test_a_nan_ratio_fails():
    farm.comparison("undefined")(lambda actual, expected: float("nan"))
    assert not passes("undefined", [1], [1])


@pytest.mark.parametrize("answer", [False, None, "bad"])
def test_an_answer_that_is_no_ratio_is_refused(answer):
    farm.comparison("confused")(lambda actual, expected: answer)
    with pytest.raises(farm.FarmError, match="must return an error ratio"):
        verdict("confused", [1], [2])


def test_bad_registrations_are_refused():
    with pytest.raises(farm.FarmError, match="built-in"):
        farm.comparison("isclose")(lambda actual, expected: 0)
    with pytest.raises(farm.FarmError, match=r"must take \(actual, expected\)"):
        farm.comparison("short")(lambda actual: 0)
