"""The search for the commits that made one row worse in one way. It runs nothing itself.

The search looks for the first commit that is *like* the bad end, with the same failure, error or
latency. That commit is named only after a separate test has shown it worse than its parent. If
the parent is already worse than the good end, the search goes on from there.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from statistics import median

from farm.builds.judging import ENDS, TRIES, Judgement, Strictness, judge, judge_once, ratios_of
from farm.builds.questions import Observation, Question, Steps, TargetRow, UnusableBuild
from farm.errors import Incomplete
from farm.measures import ERROR, LATENCY
from farm.outcome import Status
from farm.store.experiments import PairVerdict

_LIKE_LATENCY = 0.1
"""Two latencies are alike if the logarithm of their ratio is less than this."""
_PROBE_ROUNDS = ((3, 9), (9, 27))
"""For each attempt at a slowdown: the rounds of a probe, and those if the first ones disagree."""


class CommitGraph:
    """The commits that the bad end has and the good end lacks."""

    def __init__(self, good: str, bad: str, parents: Mapping[str, Sequence[str]]) -> None:
        """`parents` lists each commit after its own parents."""
        self.good, self.bad, self.parents = good, bad, parents
        self._ancestry: dict[str, int] = {}
        self.after_good = {good}
        for number, (commit, own) in enumerate(parents.items()):
            self._ancestry[commit] = self.ancestry(own) | 1 << number
            if not self.after_good.isdisjoint(own):
                self.after_good.add(commit)

    def ancestry(self, commits: Iterable[str]) -> int:
        """Returns these commits and their ancestors, as one bit for each commit of the range."""
        return reduce(or_, (self._ancestry.get(commit, 0) for commit in commits), 0)

    def commits(self, bits: int) -> list[str]:
        return [commit for number, commit in enumerate(self.parents) if bits >> number & 1]

    def leads_to(self, older: str, newer: str) -> bool:
        """Whether `older` is `newer` or one of its ancestors. Any commit before the range is."""
        return not self.ancestry([older]) & ~self.ancestry([newer])


@dataclass
class SharedProgress:
    """What the searches of one bisection learn for each other."""

    built: set[str]
    unusable: set[str] = field(default_factory=set)
    culprits: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class SearchFinding:
    commit: str | None
    candidates: list[str]
    judgement: Judgement
    """Of the commit against its parent, or else of the two ends."""
    note: str | None = None


class _NeedsBuild(Exception):
    """The search cannot go on with the commits that are built."""


class Search:
    def __init__(
        self,
        row: TargetRow,
        of_ends: Judgement,
        graph: CommitGraph,
        shared: SharedProgress,
        criteria: Strictness,
    ) -> None:
        self.row = row
        self.of_ends = of_ends
        self._measure = of_ends.measure
        self._graph = graph
        self._shared = shared
        self._criteria = criteria

    def run(self, *, may_build: bool) -> Steps[list[SearchFinding] | None]:
        """Returns None if it needs a commit that is not built yet, and may not ask for one."""
        self._may_build = may_build
        self._findings: list[SearchFinding] = []
        self._suspects = list(self._graph.parents)
        self._ends = {self._graph.bad: (self.of_ends, self._graph.bad)}
        """Each commit to search from, with how it differs from the good end, and a later commit
        that must show the harm of any culprit. Otherwise that harm has been undone."""
        searched: set[str] = set()
        try:
            while end := next((end for end in self._ends if end not in searched), None):
                searched.add(end)
                yield from self._search_from(end)
        except _NeedsBuild:
            return None
        except Incomplete as error:
            self._leave_open(self._suspects, f"the search is not finished: {error}")
        except UnusableBuild as error:
            self._leave_open(self._suspects, str(error))
        if not self._findings:
            note = "no single commit is clearly worse than its parent"
            self._leave_open(list(self._graph.parents), note)
        return self._findings

    def _leave_open(self, candidates: list[str], note: str) -> None:
        self._findings.append(SearchFinding(None, candidates, self.of_ends, note))

    def _search_from(self, end: str) -> Steps[None]:
        # Noise may have led the search for a slowdown astray, so that gets a more careful attempt.
        for attempt in range(len(_PROBE_ROUNDS) if self._measure is LATENCY else 1):
            first, before = yield from self._first_like(end, attempt)
            steps = []
            for commit in before:
                steps.append((yield from self._judge(commit, first, f"confirmation {attempt}")))
            verdicts = {step.verdict for step in steps}
            if verdicts & {PairVerdict.WORSE, PairVerdict.BETTER}:
                break
        is_worse, witness = verdicts == {PairVerdict.WORSE}, self._ends[end][1]
        earlier = yield from self._go_on_from(before, witness if is_worse else first)
        if not is_worse or (len(before) > 1 and PairVerdict.WORSE in earlier):
            return  # A merge of branches that are worse already is worse than each of them.
        if witness != end:
            lasting = yield from self._judge(before[0], witness, ENDS)
            if lasting.verdict is not PairVerdict.WORSE:
                return
        if len(self._suspects) > 1:
            self._leave_open(
                self._suspects, "the commits before the last of these cannot be tested"
            )
        elif len(before) > 1 and PairVerdict.INCONCLUSIVE in earlier:
            self._leave_open(self._graph.commits(self._graph.ancestry([first])), _UNCLEAR_MERGE)
        elif all(each.commit != first for each in self._findings):
            self._findings.append(SearchFinding(first, [first], steps[0]))
            self._shared.culprits.add(first)

    def _go_on_from(self, commits: Sequence[str], witness: str) -> Steps[set[PairVerdict]]:
        """Makes a new end of each commit that is worse than the good end."""
        verdicts = set()
        for commit in commits:
            if commit in self._graph.parents:
                judged = yield from self._judge(self._graph.good, commit, ENDS)
                verdicts.add(judged.verdict)
                if judged.verdict is PairVerdict.WORSE:
                    self._ends.setdefault(commit, (judged, witness))
        return verdicts

    def _judge(self, older: str, newer: str, purpose: str) -> Steps[Judgement]:
        return judge(self.row, self._measure, older, newer, self._criteria, purpose)

    def _first_like(self, end: str, attempt: int) -> Steps[tuple[str, list[str]]]:
        """Returns the first commit that is like `end`, and the last ones before it that are not.

        Those are its parents, unless `self._suspects` is left with more than the one commit.
        """
        graph, first = self._graph, end
        unlike, untestable = {graph.good}, set(self._shared.unusable)
        while True:
            cleared = graph.ancestry(c for c in unlike if not graph.leads_to(first, c))
            bits = graph.ancestry([first]) & ~cleared
            self._suspects = graph.commits(bits)
            parents = [c for c in graph.parents[first] if c not in unlike]
            choices = [c for c in self._suspects[:-1] if c not in untestable]
            untested = [c for c in parents if c not in untestable]
            if untested and (not choices or first in self._shared.culprits):
                commit = untested[0]
            elif choices:
                commit = self._best_probe(choices, bits, untestable)
            else:
                break
            like = yield from self._is_like(commit, end, attempt)
            if like is None:
                untestable.add(commit)
            elif not like:
                unlike.add(commit)
            elif commit in graph.parents:
                first = commit
            else:
                # A branch began before the good end, and has a fault that was mended since.
                branch = (c for c in graph.parents if graph.leads_to(first, c))
                untestable |= {commit, *(c for c in branch if c not in graph.after_good)}
                first = end
        earlier = [commit for commit in parents if commit not in self._suspects]
        self._suspects = [*earlier, *self._suspects]
        return first, self._last_unlike(first, unlike) if parents else list(graph.parents[first])

    def _last_unlike(self, first: str, unlike: set[str]) -> list[str]:
        graph = self._graph
        before = [c for c in graph.parents if c in unlike and graph.leads_to(c, first)]
        last = [c for c in before if not any(c != d and graph.leads_to(c, d) for d in before)]
        return last or [graph.good]

    def _best_probe(self, choices: Sequence[str], suspects: int, untestable: set[str]) -> str:
        """Returns the commit that best halves the suspects. One that is built costs nothing."""
        graph, shared, count = self._graph, self._shared, suspects.bit_count()

        def depth(commit: str) -> int:
            return (graph.ancestry([commit]) & suspects).bit_count()

        holes = [depth(commit) for commit in self._suspects if commit in untestable]

        def worth(commit: str) -> tuple[bool, bool, float]:
            # The neighbours of a commit that does not build often do not build either.
            below = depth(commit)
            distance = min((abs(below - hole) for hole in holes), default=count)
            halving = min(below, count - below) * distance / (distance + 1)
            return commit in shared.culprits, commit in shared.built, halving

        return max(choices, key=worth)

    def _is_like(self, commit: str, end: str, attempt: int) -> Steps[bool | None]:
        """Returns None for a commit at which the row says nothing of this search."""
        if not (self._may_build or commit in self._shared.built):
            raise _NeedsBuild
        try:
            ((seen,),) = yield Question(self.row, (commit,), "probe")
        except UnusableBuild:
            self._shared.unusable.add(commit)
            return None
        self._shared.built.add(commit)
        if self._measure is LATENCY:
            passed = seen.status is Status.PASSED
            return (yield from self._is_as_slow(commit, end, attempt)) if passed else None
        rounds = yield Question(self.row, (self._graph.good, end), ENDS, TRIES)
        at_good, at_end = rounds[0]
        if self._measure is None:
            if seen.status is Status.ERROR and at_end.status is not Status.ERROR:
                return None
            if all(_same_failure(at_end, other) for _, other in rounds):
                return _same_failure(at_end, seen)
            return judge_once(None, at_good, seen).verdict is PairVerdict.WORSE
        verdict = judge_once(self._measure, seen, at_end).verdict
        if seen.status is not at_end.status or verdict is PairVerdict.INCONCLUSIVE:
            return None
        return verdict is PairVerdict.SAME

    def _is_as_slow(self, commit: str, end: str, attempt: int) -> Steps[bool | None]:
        whole = self._ends[end][0].interval
        assert whole
        limit = min(math.log(whole.ratio) / 2, _LIKE_LATENCY)
        for count in _PROBE_ROUNDS[attempt]:
            rounds = yield Question(self.row, (commit, end), f"probe {attempt}", count, timed=True)
            if (ratios := ratios_of(rounds)) is None:
                return None
            if len({abs(math.log(ratio)) < limit for ratio in ratios}) == 1:
                break
        return abs(math.log(median(ratios or ()))) < limit


_UNCLEAR_MERGE = "the last of these is worse than its parents, which may be worse already"


def _same_failure(one: Observation, other: Observation) -> bool:
    """Tells one fault of a row from another, so that a passing fault does not mislead a search."""
    if one.status is not other.status:
        return False
    compared = ERROR.name in one.figures or ERROR.name in other.figures
    return not compared or judge_once(ERROR, one, other).verdict is PairVerdict.SAME
