"""What came of running one case once."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from farm import secret_values
from farm.enums import StrEnum

if TYPE_CHECKING:
    from farm.cases.model import Case
    from farm.peaks import Cost


class Status(StrEnum):
    """The members go from best to worst. Where rows share a case id, history keeps the worst."""

    SKIPPED = "skipped"
    UNSUPPORTED = "unsupported"
    PASSED = "passed"
    INVALID = "invalid"
    ERROR = "error"
    FAILED = "failed"
    OOM = "oom"
    TIMEOUT = "timeout"
    CRASHED = "crashed"


NOT_RUN = frozenset({Status.SKIPPED, Status.UNSUPPORTED})
"""These are counted in every summary. They fail only a strict sweep."""

BLAMED = frozenset({Status.FAILED, Status.OOM, Status.TIMEOUT, Status.CRASHED})
"""The thing under test is at fault."""

TESTED = BLAMED | {Status.PASSED}
"""The denominator of a pass rate."""

COUNTED_APART = ("rules", "itself")
"""Such verdicts (`judged_by`) say nothing of a kernel's values, so pass rates omit them."""

ON_OTHER_INPUTS = "on other inputs, since the row's own test too little"
ON_NEW_VALUES = "after timing, on new values in the same tensors"
"""A reason starts with one of these if the row passed on its own inputs."""

OVER_MAX_ELEMENTS = "(--max-elements)"
"""Ends the reason of a row that the job itself asked to skip for its size."""

_TENSOR_FILES = (".bin", ".npy", ".pt")

_ASKED_SKIP = re.compile(
    f"{re.escape(OVER_MAX_ELEMENTS)}$|^the row is not for |^is_enabled is False$"
    "|^the case is disabled$|^executed, but not compared$|^the [a-z]+ stage did not pass$"
)


def is_intended_skip(reason: str | None) -> bool:
    """Says whether a skip is one that the job or its rows ask for, or that another row explains.

    Any other skip, such as one for lack of memory or of devices, leaves a case untested.
    """
    return reason is None or bool(_ASKED_SKIP.search(reason))


def tally(counts: Mapping[Status, int]) -> str:
    """Words counts of statuses, as in `95 passed, 5 failed`."""
    order = sorted(counts, key=lambda status: (status is not Status.PASSED, -counts[status]))
    return ", ".join(f"{counts[status]} {status}" for status in order)


@dataclass(frozen=True, slots=True)
class Accuracy:
    """How far the outputs lay from the reference. The worst element is of the worst output."""

    comparison: str
    """The method and its tolerances. Errors are comparable only under equal text."""
    error_ratio: float
    elements: int = 0
    bad_elements: int = 0
    worst_error: float | None = None
    worst_output: int | None = None
    worst_index: tuple[int, ...] | None = None
    diagnosis: str | None = None
    diagnosis_class: str | None = None
    output_hash: str | None = None
    """The hash of a failing output's bytes."""


@dataclass(frozen=True, slots=True)
class LaunchedKernel:
    """One kernel's part in one execution."""

    name: str
    core: str
    """As the profiler names it, such as `AI_CORE`, `AI_VECTOR_CORE` or `AI_CPU`."""
    launches: int
    us: float


@dataclass(frozen=True, slots=True)
class Timing:
    latency_us: float
    timing_method: str
    latency_spread_us: float | None = None
    """The interquartile range."""
    samples_us: tuple[float, ...] = ()
    host_total_us: float | None = None
    """ATB's setup + execute + sync, which its baseline files hold."""
    baseline: str | None = None
    baseline_latency_us: float | None = None
    speedup: float | None = None
    peak_memory_bytes: int | None = None
    fixed_work_us: float | None = None
    """On a CPU, the time of some work that never changes. It shows how fast the host was."""
    disturbed: bool = False
    """Another process used the device or the core, so history leaves this measurement out."""
    kernel_us: float | None = None
    """The profiler's time of the kernels alone. Where there is one, it is the latency too."""
    kernels: tuple[LaunchedKernel, ...] = ()
    pipes: Mapping[str, float] = field(default_factory=dict)
    """The share of cycles for which each pipe was busy, weighted by the kernels' times."""


@dataclass(frozen=True, slots=True)
class PendingTiming(Timing):
    """Stands for a kernel time until its profiler's session has been read. It is never stored."""

    steps: tuple[int, ...] = ()
    baseline_steps: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    reason: str | None = None
    judged_by: str | None = None
    """`rules` when our checks gave the verdict and no operator ran. `itself` when a row passed
    against a golden that the same call gave. Otherwise `provider`."""
    actual_error: str | None = None
    accuracy: Accuracy | None = None
    """This is None when nothing was compared."""
    reference: str | None = None
    """Where the expected values came from, with that source's version."""
    deterministic: bool | None = None
    """Whether executions on the same inputs gave the same bits. None if there was only one."""
    verdict_reused: bool = False
    """The outputs had the bits that an earlier trial passed, so no golden was computed."""
    reusable_verdict: str | None = None
    """What a later trial needs in order to reuse this verdict."""
    timing: Timing | None = None
    cost: Cost | None = None
    """The work that a timed case must do."""
    cycles: int | None = None
    measures: dict[str, float] = field(default_factory=dict)
    """The values of measures that have no stored column of their own."""
    duration_s: float | None = None
    device_s: float | None = None
    """The part of it between launching kernels and their end. Another program's counts whole."""
    log: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """Whatever only one kind of case has, such as evidence or build stages.

    It is stored as JSON.
    """
    artifacts: dict[str, bytes] = field(default_factory=dict)
    """Files to keep beside the result, by name."""
    follow_ups: tuple[Case, ...] = ()
    """Cases that this one revealed or made possible, as a build does its tests."""
    libraries: Mapping[str, str] = field(default_factory=dict)
    """The hash of each shared library under test that the process had loaded, by name."""
    poisoned: bool = False
    """The process must run nothing more."""

    def without_secrets(self) -> Outcome:
        """Masks all the text that a kernel or a tool can have written."""
        if not secret_values.any_registered():
            return self
        texts = {name: _masked(getattr(self, name)) for name in ("reason", "log", "actual_error")}
        if is_intended_skip(self.reason):  # The farm wrote it, and reads it back.
            texts["reason"] = self.reason
        details = {k: v if k == "stages" else _masked(v) for k, v in self.details.items()}
        artifacts = {
            name: data if name.endswith(_TENSOR_FILES) else _masked(data)
            for name, data in self.artifacts.items()
        }
        return replace(self, **texts, details=details, artifacts=artifacts)


def _masked(value: Any) -> Any:
    if isinstance(value, bytes):
        return _masked(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_masked, value))
    return secret_values.masked(value) if isinstance(value, str) else value


@dataclass(frozen=True, slots=True)
class Place:
    """Where an attempt ran, or would have."""

    soc: str
    target_soc: str
    device: str
    chip: str | None = None
    node: str | None = None
    device_id: str | None = None
    executor: str | None = None
    pid: int | None = None
