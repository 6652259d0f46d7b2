import pytest
import torch

from benchmarks.faults import WAYS, failures
from farm.precision.diagnosis.advice import SIGNATURES
from tests.support.verdicts import verdict

EXPECTED = torch.rand(40, 70, generator=torch.Generator().manual_seed(0)) * 4 + 1


def test_every_signature_is_planted():
    assert WAYS.keys() - {None} == SIGNATURES.keys()


@pytest.mark.parametrize("signature", WAYS)
def test_planted_faults_get_the_right_name(signature):
    ways = WAYS[signature]
    names = [each.accuracy.diagnosis for way in ways for each in failures(way, 36 // len(ways))]
    assert len(names) >= 20
    assert names.count(signature) >= 0.9 * len(names)


def zeroed(*index):
    actual = EXPECTED.clone()
    actual[index] = 0
    return actual


@pytest.mark.parametrize(
    ("actual", "kind", "evidence"),
    [
        (EXPECTED * 0.25, "complete miscalculation", "0.25 times the reference"),
        (EXPECTED - 3, "complete miscalculation", "reference's -3"),
        (zeroed(..., slice(64, None)), "boundary problem", "the last 6 of 70 along axis 1"),
        (zeroed(slice(16, 32), slice(0, 16)), "boundary problem", "within [16:32, 0:16]"),
        (zeroed(3, slice(8, 12)), "boundary problem", "Elements 218 to 221 of 2,800"),
        (zeroed([3, 17, 30], [5, 60, 22]), "precision error", "3 of 2,800 elements"),
    ],
)
def test_the_evidence_gives_the_figures(actual, kind, evidence):
    outcome = verdict("atb", actual, EXPECTED)
    assert outcome.accuracy.diagnosis_class == kind
    assert evidence in outcome.details["evidence"]
    assert outcome.details["next_step"] == SIGNATURES[outcome.accuracy.diagnosis].next_step


def test_a_tolerance_below_rounding_is_blamed_and_not_the_kernel():
    outcome = verdict("close", EXPECTED.bfloat16(), EXPECTED, options={"rtol": 1e-6})
    assert (outcome.status, outcome.accuracy.diagnosis) == ("failed", None)
    assert "more than the dtype can give" in outcome.details["cause"]
