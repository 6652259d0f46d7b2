"""The search for rows that leave state, with a model of an executor in place of real ones."""

import asyncio
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.cluster.tasks import Attempt, Task
from farm.outcome import Accuracy, Outcome, Place, Status
from farm.socs import DEFAULT_SOC
from farm.sweep.order_check import ALWAYS_RECHECKED, RECHECK_SHARE, OrderCheck, RecheckResult
from tests.support.rows import add_row, to_case

CASE = to_case(add_row())


class Sweep:
    """Row `n` is wrong if `is_wrong(n, the rows before it in its process)` gives a symptom."""

    def __init__(self, rows, is_wrong, seconds=0.001, retries=False, known=()):
        self.is_wrong, self.seconds, self.names = is_wrong, seconds, count()
        self.rechecks, self.stored, self.extra_runs = {}, [], []
        tasks = [Task(replace(CASE, line=n, name=f"row{n}"), DEFAULT_SOC, 1) for n in range(rows)]
        check, self.results = OrderCheck(), {}
        for attempt in self.execute(tasks):
            check.observe(attempt, is_expected=attempt.task.case.line in known)
            self.results[attempt.task.case.line] = attempt.outcome
        for number in self.failed if retries else ():
            (retry,) = self.execute([tasks[number]])
            check.observe(retry, is_expected=False)
            assert check.hold(retry)
        asyncio.run(check.examine(self.run, self.store))

    def execute(self, tasks):
        place = Place("cpu", DEFAULT_SOC, "cpu", device_id="a", executor=f"e{next(self.names)}")
        attempts, before = [], []
        for task in tasks:
            symptom = self.is_wrong(task.case.line, before)
            outcome = Outcome(
                Status.FAILED if symptom else Status.PASSED,
                "wrong" if symptom else None,
                accuracy=Accuracy("exact", 0, output_hash=str(symptom)),
                duration_s=self.seconds,
            )
            attempts.append(Attempt(task, place, outcome, after_others=bool(before)))
            before.append(task.case.line)
        return attempts

    async def run(self, tasks):
        self.extra_runs.append(len(tasks))
        return self.execute(tasks)

    def store(self, attempt, recheck):
        if recheck is not RecheckResult.NOTED:
            self.stored.append(recheck)
            self.rechecks[attempt.task.case.line] = recheck
            self.results[attempt.task.case.line] = attempt.outcome
        return attempt

    @property
    def failed(self):
        return {number for number, each in self.results.items() if each.status is Status.FAILED}


@settings(max_examples=40, deadline=None)
@given(st.data(), st.booleans())
def test_the_row_that_left_state_fails_and_its_victims_do_not(data, retries):
    rows = data.draw(st.integers(2, 40))
    culprit = data.draw(st.integers(0, rows - 2))
    victims = data.draw(st.sets(st.integers(culprit + 1, rows - 1), min_size=1))
    sweep = Sweep(rows, lambda n, before: n in victims and culprit in before, retries=retries)
    assert sweep.failed == {culprit}
    assert f"row{min(victims)} " in sweep.results[culprit].reason
    assert all(f"row{culprit} " in sweep.results[victim].reason for victim in victims)
    assert sweep.stored[0] is RecheckResult.CULPRIT


def test_thousands_of_true_failures_cost_one_executor():
    assert Sweep(3000, lambda n, before: True).extra_runs == [2999]


def test_slow_failures_cost_a_share_of_the_sweep():
    sweep = Sweep(3000, lambda n, before: True, seconds=5)
    assert sweep.extra_runs == [ALWAYS_RECHECKED + 3000 * RECHECK_SHARE]


def test_failures_that_never_look_the_same_cost_few_executors():
    symptoms = count(1)
    assert Sweep(3000, lambda n, before: next(symptoms)).extra_runs == [2999, 1, 1, 1]


def test_first_rows_and_known_failures_cost_nothing():
    assert Sweep(9, lambda n, before: n in (0, 5), known={5}).extra_runs == []


def test_thousands_of_slow_victims_are_all_cleared():
    sweep = Sweep(2000, lambda n, before: 2 in before, seconds=5)
    assert sweep.failed == {2}
    assert len(sweep.extra_runs) <= 7


def test_a_culprit_is_found_among_true_failures_even_if_it_is_one():
    sweep = Sweep(1000, lambda n, before: n % 2 or (n == 900 and 301 in before))
    assert sweep.rechecks == {301: RecheckResult.CULPRIT, 900: RecheckResult.VICTIM}
    assert sweep.results[301].reason.startswith("wrong; it left state")
    assert len(sweep.extra_runs) <= 15


def test_a_victim_between_two_failing_culprits_is_tried_alone():
    sweep = Sweep(4, lambda n, before: n in (1, 3) or (n == 2 and sum({1, 3} & {*before})))
    assert sweep.failed == {1, 3}


@pytest.mark.parametrize(
    ("is_wrong", "failed"),
    [
        (lambda n, before: before[-1:] == [6], {6}),
        (lambda n, before: (n == 9 and 2 in before) or (n == 15 and 11 in before), {2, 11}),
        (lambda n, before: n == 18 and {3, 12} <= {*before}, {12}),
    ],
    ids=["state that lasts for one row", "two culprits", "state that takes two rows"],
)
def test_other_kinds_of_state(is_wrong, failed):
    assert Sweep(20, is_wrong).failed == failed


def test_a_kernel_that_every_row_spoils_fails_at_bounded_cost():
    sweep = Sweep(500, lambda n, before: bool(before))
    assert RecheckResult.CULPRIT in sweep.stored
    assert len(sweep.extra_runs) < 60


@pytest.mark.parametrize(("retries", "failed"), [(False, {4, 7}), (True, set())])
def test_a_wrong_answer_by_chance_blames_no_other_row_and_only_a_retry_excuses_it(retries, failed):
    unlucky = {4, 7}
    sweep = Sweep(9, lambda n, _: n in unlucky and not unlucky.remove(n), retries=retries)
    assert sweep.failed == failed
    assert sweep.rechecks == dict.fromkeys((4, 7), RecheckResult.CHANCE)
