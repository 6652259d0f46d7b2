"""Running a stored case again, with the settings and plugins of its run."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from farm import secret_values
from farm.analysis.changes import ChangeKind, ChangeState
from farm.analysis.history import Series
from farm.analysis.regressions import read_changes, series_of, up_to
from farm.cases.model import Case, CaseFile, InvalidCase
from farm.debugging.lookup import Stored
from farm.errors import FarmError
from farm.execution.building import snapshot
from farm.formats.case_runner import CaseRunner, ChildProcess, Setup, ThisProcess
from farm.formats.restore import restore_case
from farm.job.model import job_model
from farm.job.reading import with_secrets
from farm.outcome import BLAMED, Outcome, Status
from farm.process import environment
from farm.settings import DumpSettings, Settings, TimingSettings, effects
from farm.socs import Soc
from farm.store.layout import Store
from farm.sweep.building import build_of_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    case: Case
    setup: Setup
    settings: Settings
    runner: CaseRunner
    slip_ratio: float | None = None
    """The error ratio above which a pass still shows the case's precision regression."""

    @property
    def soc(self) -> Soc:
        return self.setup.soc

    def run(self) -> Outcome:
        return self.runner.run(self.case, self.settings).without_secrets()

    def shows_fault(self, outcome: Outcome) -> bool:
        if outcome.status is not Status.PASSED:
            return outcome.status in BLAMED
        error = outcome.accuracy and outcome.accuracy.error_ratio
        return bool(error and self.slip_ratio is not None and error > self.slip_ratio)

    def on(self, provider: str) -> "Replay":
        return replace(self, settings=self.settings.model_copy(update={"provider": provider}))

    def variant(self, case: Case) -> "Replay":
        """For another case, whose latency is of no interest."""
        brief = {"timing": TimingSettings(budget_s=0.001), "baseline": None}
        return replace(self, case=case, settings=self.settings.model_copy(update=brief))

    def flags(self) -> list[str]:
        """With which `farm run` gives a row the same bits and the same verdict."""
        pairs: list[tuple[str, object]] = [("--device", self.setup.device), ("--soc", self.soc)]
        pairs += [("--plugin", path) for path in self.setup.plugins]
        model = job_model()
        for name, effect in effects(model):
            default = model.model_fields[name].default
            value = getattr(self.settings, name, default)
            if effect.replay_flag and value != default:
                pairs += [(effect.replay_flag, each) for each in _flag_values(value)]
        words = ([flag] if isinstance(value, bool) else [flag, str(value)] for flag, value in pairs)
        return [word for each in words for word in each]


def _flag_values(value: object) -> Sequence[object]:
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return value if isinstance(value, tuple) else [value]


@contextmanager
def replaying(
    store: Store,
    stored: Stored,
    *,
    overrides: Mapping[str, Any],
    plugins: Sequence[Path] = (),
    device: str | None = None,
    in_process: bool = False,
    slip_ratio: float | None = None,
) -> Iterator[Replay]:
    """`overrides` are fields of Settings. `plugins` load after the run's own, and so win."""
    run, record = stored.run, stored.record
    if record["case_format"] == InvalidCase.format:
        raise FarmError(f"the row cannot be read: {record['reason']}")
    case = restore_case(store.blob, record)
    if case.case_id != record["case_id"]:
        raise FarmError(
            f"{case.row_id} is no longer the case that ran: a file that it reads has changed, and "
            "the store keeps the files of failures only"
        )
    if case.ranks > 1:
        raise FarmError(
            f"the case needs {case.ranks} devices at once, and a replay has one; "
            f"use `farm run --rerun-failed {run.run_id}`"
        )
    try:
        job = job_model().model_validate({**run.job, "dump": DumpSettings(), **overrides})
    except ValidationError as error:
        problem = error.errors()[0]
        raise FarmError(f"{problem['loc'][0]}: {problem['msg']}") from None
    soc = Soc(record["target_soc"])
    if not case.applies_to(soc):
        raise FarmError(f"{case.row_id} is not for {soc}, and was skipped")
    scripts = with_secrets(job).environment(soc)
    built = build_of_run(store, run)
    build = snapshot.unpacked(built.archive) if built else None
    if missing := [s for s in scripts.setup if not environment.in_build(s, build).is_file()]:
        log.warning("the setup script %s is not on this host, and is left out", missing[0])
    given = {path.resolve() for path in plugins}
    own = {Path(path): digest for path, digest in run.plugins.items()}
    env = environment.resolve([s for s in scripts.setup if s not in missing], scripts.env, build)
    secret_values.register(scripts.env, env)
    setup = Setup(
        device or record["device"],
        job.settings(),
        soc,
        (*(_as_it_ran(store, p, d) for p, d in own.items() if p.resolve() not in given), *plugins),
        tuple(str(path.parent) for path in own),
        env,
    )
    with closing((ThisProcess if in_process else ChildProcess)(setup)) as runner:
        yield Replay(case, setup, setup.settings, runner, slip_ratio)


def slip_ratio_of(store: Store, stored: Stored) -> float | None:
    """Returns the error ratio halfway up a passing result's precision regression, if it has one."""
    record = stored.record
    if record["status"] != Status.PASSED or not record["error_ratio"]:
        return None
    series = Series(*(record[name] for name in Series._fields))
    sound_levels = [
        float(change.before)
        for change in read_changes(store, up_to(store, stored.run)).changes
        if change.kind is ChangeKind.PRECISION
        and change.state in (ChangeState.OPEN, ChangeState.ACCEPTED)
        and series_of(change) == series
    ]
    # After several rises, this is the level before the last one.
    below = [level for level in sound_levels if level < record["error_ratio"]]
    return (max(below) + record["error_ratio"]) / 2 if below else None


def _as_it_ran(store: Store, path: Path, digest: str) -> Path:
    """The file itself while it is unchanged, so that a debugger's breakpoints in it hold."""
    if path.is_file():
        if CaseFile.of(path.name, path).digest == digest:
            return path
        log.info("%s has changed, so its stored copy runs; --plugin tries the new one", path)
    if not store.blob(digest).is_file():
        raise FarmError(f"the store has lost its copy of the plugin {path}; name it with --plugin")
    return store.blob(digest)
