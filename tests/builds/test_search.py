"""The search for culprits, over made-up histories whose answers need no build."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.builds import intervals
from farm.builds.bisecting import find_culprits
from farm.builds.judging import Strictness, judge_row
from farm.builds.questions import Observation, TargetRow, UnusableBuild, together
from farm.builds.search import CommitGraph
from farm.outcome import Status
from farm.socs import DEFAULT_SOC
from tests.support.histories import KERNELS, Fault, faults_at, line, random_history


class World:
    """Answers as the builds of a planned history would, with noise in each timing."""

    def __init__(self, plan, seed=0, noise=0.03):
        self.plan, self.draw, self.noise = plan, random.Random(seed), noise
        self.built, self.rounds = set(), {}

    def answer(self, questions):
        return [self.reply(question) for question in questions]

    def reply(self, question):
        self.built.update(question.builds)
        if not all(self.plan[int(name)].builds for name in question.builds):
            return UnusableBuild("it does not build")
        rounds = self.rounds.setdefault(question._replace(rounds=0), [])
        while len(rounds) < question.rounds:
            rounds.append([self.observe(question.row, int(name)) for name in question.builds])
        return rounds[: question.rounds]

    def observe(self, row, number):
        faults = [each for each in faults_at(self.plan, number) if each.kernel == row.op]
        kinds = [each.kind for each in faults]
        if "crash" in kinds:
            return Observation(Status.CRASHED)
        error = 500 if "status" in kinds else 0.01 * 4 ** kinds.count("precision")
        latency = 100 * math.prod(each.slowdown for each in faults if each.kind == "latency")
        latency *= self.draw.lognormvariate(0, self.noise) * self.draw.choice([1] * 19 + [2])
        figures = {"error": (error, ""), "latency": (latency, "")}
        status = Status.FAILED if error > 1 else Status.PASSED
        return Observation(status, figures=figures, samples_us=[latency])

    def bisect(self, rows_of_each_kernel=1):
        ends = "0", str(len(self.plan) - 1)
        rows = [
            TargetRow(f"{name}:{n}", DEFAULT_SOC, f"{name}:{n}", name, name)
            for name in KERNELS
            for n in range(rows_of_each_kernel)
        ]
        criteria = Strictness(0.05, 0.01 / len(rows))
        judged = together([judge_row(row, *ends, criteria) for row in rows], self.answer)
        worse = [
            (row, each)
            for row, of_row in zip(rows, judged, strict=True)
            for each in of_row
            if each.verdict == "worse"
        ]
        parents = {str(n): list(map(str, each.parents)) for n, each in enumerate(self.plan) if n}
        return find_culprits(worse, CommitGraph(*ends, parents), 0.05, self.answer)

    def named(self):
        return {(row.op, found.commit and int(found.commit)) for row, found in self.bisect()}


def planted(plan):
    return {(fault.kernel, number) for number, each in enumerate(plan) for fault in each.faults}


@given(st.integers(0, 10**6))
def test_every_planted_commit_is_named_and_no_other(seed):
    plan = random_history(seed)
    assert World(plan, seed).named() == planted(plan)


def test_a_single_culprit_among_64_commits_takes_at_most_ten_commits_that_build():
    for seed in range(200):
        world = World(random_history(seed, faults=1), seed)
        world.bisect()
        assert sum(world.plan[int(name)].builds for name in world.built) <= 10, seed


def test_many_rows_share_the_builds_of_a_few():
    plan = line(64)
    plan[41].faults = [Fault("precision")]
    world = World(plan)
    found = world.bisect(rows_of_each_kernel=50)
    assert [each.commit for _, each in found] == ["41"] * 50
    assert len(world.built) <= 8


@pytest.mark.parametrize("kind", ["precision", "latency"])
def test_two_steps_of_one_row_are_both_named(kind):
    plan = line(40)
    plan[9].faults = plan[30].faults = [Fault(kind)]
    assert World(plan).named() == {("k0", 9), ("k0", 30)}


@pytest.mark.parametrize("broken", [[11], [12], [11, 12, 13]])
def test_a_culprit_beside_commits_that_do_not_build_is_only_a_candidate(broken):
    plan = line(20)
    plan[12].faults = [Fault("status")]
    for number in broken:
        plan[number].builds = False
    [(_, found)] = World(plan).bisect()
    assert found.commit is None
    assert found.candidates == [str(n) for n in range(broken[0], broken[-1] + 2)]


def test_wild_noise_may_leave_a_slowdown_open_but_blames_no_other_commit():
    for seed in range(20):
        plan = line(32)
        plan[1 + seed].faults = [Fault("latency", slowdown=1.3)]
        assert World(plan, seed, noise=0.2).named() <= {("k0", 1 + seed), ("k0", None)}


def test_the_interval_misses_the_truth_no_more_often_than_its_risk():
    draw, risk, misses = random.Random(0), 0.05, 0
    for _ in range(1000):
        ratios = [draw.paretovariate(1.5) / draw.paretovariate(1.5) for _ in range(64)]
        misses += any(intervals.interval(ratios[:n], risk).low > 1 for n in intervals.looks(risk))
    assert 0 < misses <= risk * 1000
