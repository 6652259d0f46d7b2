"""What a comparison or a search asks to have run, and what it is told.

Each case's reasoning is a generator that yields questions. It knows nothing of builds or devices.
`together` advances many of them in step, so that their questions share builds and processes.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from farm.errors import FarmError
from farm.measures import MEASURES
from farm.outcome import Status
from farm.socs import Soc

T = TypeVar("T")


class TargetRow(NamedTuple):
    """One row on one SoC."""

    row_id: str
    target: Soc
    case_id: str
    case_name: str
    op: str


class Observation(NamedTuple):
    """What one process of one build showed of one row."""

    status: Status
    reason: str | None = None
    known_failure: bool = False
    figures: Mapping[str, tuple[float, str]] = {}
    """By the name of a measure: its value, and the basis that must be equal to compare it."""
    samples_us: Sequence[float] = ()

    @classmethod
    def of(cls, record: Mapping[str, Any], *, in_turns: bool) -> "Observation":
        values = dict(record.get("measures") or ()) | dict(record)
        figures = {
            measure.name: (value, repr([record.get(name) for name in measure.basis]))
            for measure in MEASURES.values()
            if (value := values.get(measure.column)) is not None
        }
        latency = record.get("latency_us")
        samples = () if not latency else record["samples_us"] if in_turns else [latency]
        known = bool(record.get("known_failure"))
        return cls(Status(record["status"]), record.get("reason"), known, figures, tuple(samples))


class Question(NamedTuple):
    row: TargetRow
    builds: tuple[str, ...]
    purpose: str
    """Questions share their rounds only if they have the same purpose."""
    rounds: int = 1
    timed: bool = False


Rounds = Sequence[Sequence[Observation]]
"""For each round, an observation of each build."""

Steps = Generator[Question, Rounds, T]
Answer = Callable[[Sequence[Question]], Sequence[Rounds | FarmError]]
"""An error in the place of an answer is raised in the generator that asked."""


class UnusableBuild(FarmError):
    """A commit does not build, or no process can load what it built."""


def together(generators: Sequence[Steps[T]], answer: Answer) -> list[T]:
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(generators)))
    while replies:
        questions = {}
        for index, reply in replies.items():
            steps = generators[index]
            try:
                failed = isinstance(reply, FarmError)
                questions[index] = steps.throw(reply) if failed else steps.send(reply)
            except StopIteration as end:
                results[index] = end.value
        replies = dict(zip(questions, answer(list(questions.values())), strict=True))
    return [results[index] for index in range(len(generators))]
