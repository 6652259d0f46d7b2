import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import FarmError
from farm.job.reading import assemble
from farm.providers import plugins
from farm.providers.selection import check_operator_names, default_provider
from farm.settings import Settings
from farm.spelling import is_near_miss
from tests.support.rows import row, run_row


@pytest.fixture
def implement(monkeypatch):
    def register(*ops):
        for op in ops:
            plugins.implementation(op, provider="selected")(lambda inputs, params: inputs)

    monkeypatch.setitem(plugins.IMPLEMENTATIONS, "selected", {})
    monkeypatch.setattr(plugins, "REFERENCES", {})
    return register


def test_a_provider_with_another_part_in_the_sweep_is_not_the_default():
    assert default_provider(Settings(), []) == "torch"
    assert default_provider(Settings(baseline="old"), ["old"]) == "torch"
    assert default_provider(Settings(third_party="old"), ["old", "new"]) == "new"
    with pytest.raises(FarmError, match="new, old; choose one with --provider"):
        default_provider(Settings(), ["old", "new"])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("SoftMaxOperation", "SoftmaxOperation"),
        ("Softmax", "SoftmaxOperation"),
        ("SoftmaxOperaton", "SoftmaxOperation"),
        ("rms_norm", "RmsNormOperation"),
        ("ElemwiseOperation", "ElewiseOperation"),
        ("torch.sofmax", "torch.softmax"),
        ("aclnnSoftMax", "aclnnSoftmax"),
    ],
)
def test_a_misspelt_operator_is_refused(implement, written, meant):
    implement(written, "LinearOperation")
    with pytest.raises(FarmError, match=f"implements {written}, .* did you mean {meant}"):
        check_operator_names(Settings(provider="selected"), {meant, "LinearOperation"})


@pytest.mark.parametrize(
    ("implemented", "swept"),
    [
        ("AllGatherVOperation", "AllGatherOperation"),
        ("torch.sinh", "torch.sin"),
        ("torch.Tensor.add_", "torch.Tensor.add"),
        ("aclnnAcos", "aclnnCos"),
    ],
)
def test_another_real_operator_is_no_misspelling(implement, implemented, swept):
    implement(implemented)
    assert check_operator_names(Settings(provider="selected"), {swept}) is None


def test_a_misspelt_reference_is_refused(implement):
    plugins.reference("SoftMaxOperation")(lambda inputs, params: inputs)
    with pytest.raises(FarmError, match="reference for SoftMaxOperation"):
        check_operator_names(Settings(), {"SoftmaxOperation"})


def test_a_negative_row_counts_only_for_a_provider_that_has_its_operator(implement):
    negative = row("Softmax", {"axes": "last"}, "4,8", ExpectedError="C:ERROR_INVALID_PARAM")
    implement("LinearOperation")
    assert run_row(negative, provider="selected").status == "unsupported"
    implement("SoftmaxOperation")
    assert run_row(negative, provider="selected").status == "passed"


@given(st.text("abc", min_size=2, max_size=8), st.data())
def test_one_slip_is_a_near_miss_and_two_added_letters_are_not(name, data):
    at = data.draw(st.integers(0, len(name) - 2))
    before, first, second, after = name[:at], name[at], name[at + 1], name[at + 2 :]
    for middle in (second, second + first, "x" + second, first + "x" + second):
        assert is_near_miss(before + middle + after, name)
    assert not is_near_miss(f"x{name}y", name)


def test_a_stored_job_still_leaves_the_provider_to_its_plugins():
    def named_after_storing(**flags):
        stored = assemble([], {"plugins": ["mine.py"], **flags}).model_dump(mode="json")
        return "provider" in assemble([], {}, stored).settings().model_fields_set

    assert not named_after_storing()
    assert named_after_storing(provider="torch")
