"""A provider, a third party and a baseline behave the same on every format."""

import pytest

from farm.cases.model import Kind
from farm.formats.ttk.case import as_perf
from farm.providers.base import PROVIDERS, Provider
from farm.providers.eager import Eager
from tests.support import atk, rows, ttk


class Copying(Eager):
    """It hands the case's own maths other tensors than it was given."""

    def kernel(self, request):
        maths = super().kernel(request)
        return lambda *inputs: maths(*(x.clone() for x in inputs))


class Negating(Eager):
    def kernel(self, request):
        maths = super().kernel(request)
        return lambda *inputs: maths(*(-x for x in inputs))


for name, kind in {"copying": Copying, "negating": Negating, "empty": Provider}.items():
    PROVIDERS.add(name, kind)


def atb_row(perf=False, **settings):
    return rows.run_row(rows.add_row(TestType="Performance" if perf else "Function"), **settings)


def ttk_row(perf=False, **settings):
    case = ttk.to_case(ttk.e2e("torch.add"))
    return ttk.run_case(as_perf(case) if perf else case, **settings)


def atk_case(perf=False, **settings):
    return ttk.run_case(atk.to_case(atk.add(), kind=Kind.PERF if perf else Kind.FUNC), **settings)


@pytest.fixture(params=[atb_row, ttk_row, atk_case])
def run(request):
    return request.param


@pytest.mark.parametrize(
    ("provider", "status"),
    [("copying", "passed"), ("negating", "failed"), ("empty", "unsupported")],
)
def test_a_newly_registered_provider_is_the_one_tested(run, provider, status):
    assert run(provider=provider).status == status


def test_a_third_party_that_lacks_the_operator_matters_only_to_a_method_that_needs_one(run):
    outcome = run(third_party="empty")
    assert outcome.status == "passed"
    assert outcome.details["notes"][0].startswith("the third party empty did not run")
    assert run(third_party="empty", compare="cross_check").status == "unsupported"


@pytest.mark.parametrize(
    ("baseline", "note"), [("copying", None), ("negating", "is wrong"), ("empty", "did not run")]
)
def test_only_a_sound_baseline_gives_a_speedup(run, baseline, note):
    outcome = run(perf=True, baseline=baseline, timing={"budget_s": 0.01})
    assert outcome.status == "passed"
    assert (outcome.timing.baseline is None) == (note is not None)
    assert note is None or note in outcome.details["notes"][0]
