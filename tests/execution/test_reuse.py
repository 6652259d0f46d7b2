"""Verdicts that are reused for outputs with the same bits."""

from collections import Counter
from datetime import datetime, timedelta, timezone
from unittest.mock import patch

import pytest

from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.execution.reuse import code_hash
from farm.formats.atb.data import AtbData
from farm.formats.running import run_case
from farm.outcome import Status
from farm.providers import plugins
from farm.providers.base import PROVIDERS
from farm.providers.eager import Eager
from farm.settings import Settings
from farm.socs import DEFAULT_SOC
from farm.store.runs import Run
from farm.sweep.earlier_verdicts import EarlierVerdicts
from tests.support.command import spawn
from tests.support.planting import BRIEF
from tests.support.rows import add_row, row, to_case, write_rows
from tests.support.sweeps import by_name, results

LINEAR = row("Linear", {"hasBias": False}, "64,128;96,128")
ZEROS = add_row(DataGenType="zero;zero")
ROWS = [LINEAR, ZEROS, LINEAR | {"TestType": "Performance"}]


class Changed(Eager):
    change = None

    def kernel(self, request):
        right, change = super().kernel(request), Changed.change
        return lambda *inputs: change(right(*inputs), inputs) if change else right(*inputs)


def night(cells, earlier=None, change=None, code="1", **settings):
    """Returns the outcome, and how many goldens it took."""
    case, Changed.change = to_case(cells), change
    context = Context(Cpu(), Settings(provider="changed", timing=BRIEF, **settings), code_hash=code)
    context.earlier_verdicts = {case.row_id: earlier.reusable_verdict if earlier else ""}
    with (
        patch.dict(PROVIDERS._loaded(), changed=Changed),
        patch.object(AtbData, "expected", autospec=True, side_effect=AtbData.expected) as golden,
    ):
        return run_case(case, context), golden.call_count


@pytest.mark.parametrize("cells", ROWS)
def test_the_same_bits_need_no_golden_night_after_night(cells):
    first, goldens = night(cells)
    assert (first.status, first.verdict_reused, goldens > 0) == (Status.PASSED, False, True)
    second, goldens = night(cells, first)
    assert (second.status, second.verdict_reused, goldens) == (Status.PASSED, True, 0)
    assert (second.accuracy, second.reference) == (first.accuracy, first.reference)
    assert second.reusable_verdict == first.reusable_verdict


def one_wrong_element(outputs, inputs):
    outputs[0][-1, -1] += 50
    return outputs


def writes_to_an_input(outputs, inputs):
    inputs[0].fill_(3)
    return outputs


CHANGES = [
    one_wrong_element,
    writes_to_an_input,
    lambda outputs, _: [outputs[0] * 0],
    lambda outputs, _: [outputs[0].view(-1)],
    lambda outputs, _: [*outputs, outputs[0][:0]],
]


@pytest.mark.parametrize("cells", ROWS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_wrong_kernel_fails_as_on_a_first_night(cells, change):
    second, alone = night(cells, night(cells)[0], change)[0], night(cells, None, change)[0]
    assert (second.status, second.reason) == (Status.FAILED, alone.reason)
    assert (second.verdict_reused, second.reusable_verdict) == (False, None)


def test_one_wrong_execution_among_right_ones_is_judged():
    calls = iter([False, True, False, False])

    def sometimes(outputs, inputs):
        return one_wrong_element(outputs, inputs) if next(calls) else outputs

    first = night(LINEAR, repeats=3)[0]
    assert night(LINEAR, first, sometimes, repeats=3)[0].status is Status.FAILED


@pytest.mark.parametrize(
    "edit", [{"code": "2"}, {"seed": 1}, {"compare": "cosine"}, {"input_dist": "normal"}]
)
def test_whatever_the_verdict_rests_on_ends_the_reuse(edit):
    assert not night(LINEAR, night(LINEAR)[0], **edit)[0].verdict_reused


def test_a_tighter_tolerance_fails_the_same_bits():
    first = night(LINEAR, compare="cosine")[0]
    second = night(LINEAR, first, compare="cosine", tolerance={"rtol": 1e-12})[0]
    assert (first.status, second.status) == (Status.PASSED, Status.FAILED)


def test_a_users_reference_is_never_reused():
    def reference(inputs, params):
        return [inputs[0].float() @ inputs[1].float().T]

    with patch.dict(plugins.REFERENCES, LinearOperation=reference):
        outcome = night(LINEAR, night(LINEAR)[0])[0]
    assert (outcome.status, outcome.reusable_verdict) == (Status.PASSED, None)


def test_the_hash_covers_the_farms_source_and_the_plugins(tmp_path):
    (maths := tmp_path / "farm/operators/linear.py").parent.mkdir(parents=True)
    hashes = set()
    with patch("farm.__file__", str(tmp_path / "farm/__init__.py")):
        for path, text in [(tmp_path / "plugin.py", "1"), (maths, "1"), (maths, "2")] * 2:
            path.write_text(text + str(len(hashes)))
            hashes.add(code_hash([tmp_path / "plugin.py"]))
    assert len(hashes) == 6


def test_every_case_is_judged_afresh_once_in_twenty_days(store):
    cases = [to_case(add_row(shape=f"128,{128 + n}")) for n in range(100)]
    afresh = Counter()
    for day in range(20):
        when = datetime(2026, 3, 1, tzinfo=timezone.utc) + timedelta(days=day)
        verdicts = EarlierVerdicts(store, Run(run_id="r", track="t", started_at=when), [], 0.05)
        verdicts._stored = {(case.case_id, case.name, DEFAULT_SOC.value): "{}" for case in cases}
        today = [case.case_id for case in cases if not verdicts.of(case, DEFAULT_SOC)]
        assert len(today) < 15
        afresh.update(today)
    assert list(afresh.values()) == [1] * 100


def test_a_second_sweep_says_which_verdicts_it_reused(store, tmp_path):
    rows = write_rows(tmp_path / "rows.csv", [LINEAR, add_row("tiny")])
    command = ["run", rows, "--results", store.root, "--workers", 1, "--judge-afresh", 0]
    assert "needed no golden" not in spawn(*command).stdout
    assert "needed no golden" in spawn(*command).stdout
    reused = {name: row["verdict_reused"] for name, row in by_name(results(store.root)).items()}
    assert reused == {"Linear": True, "tiny": False}
