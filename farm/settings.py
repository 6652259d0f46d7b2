"""How cases are run and judged: the part of a job that executors need."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

_Options = TypeVar("_Options", bound="FormatOptions")


@dataclass(frozen=True)
class Effect:
    """What a setting affects. A setting without one changes what a result means."""

    may_change_on_resume: bool = False
    replay_flag: str | None = None
    """The flag that `farm run` needs, to give a row the same bits and the same verdict."""
    error_basis: str | None = None
    """How its value is worded in `error_basis`. Errors compare only where that is equal."""


RESUMABLE = Effect(may_change_on_resume=True)


def effects(model: type[BaseModel]) -> Iterator[tuple[str, Effect]]:
    """Returns each setting's name and its effect."""
    for name, field in model.model_fields.items():
        yield name, next((each for each in field.metadata if isinstance(each, Effect)), Effect())


class Section(BaseModel):
    """A part of a job file. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TimingSettings(Section):
    method: Literal["clock", "profiler", "pipes"] = "clock"
    """`profiler` times the kernels alone. `pipes` also reads an NPU's counters."""
    cache: Literal["warm", "cold"] = "warm"
    budget_s: PositiveFloat = 1.0
    """Sampling ends here even if the median has not settled."""
    precision: PositiveFloat = 0.01
    """The median has settled once its confidence interval is this share of it."""


class DumpSettings(Section):
    roles: tuple[Literal["in", "out", "golden"], ...] = ()
    on_fail: bool = False
    format: Literal["bin", "npy", "pt", "print"] = "bin"
    budget_mb: PositiveFloat = 1024
    """The budget is for the whole run. Dumps past it are left out, and the result says so."""


class Settings(Section):
    model_config = ConfigDict(extra="allow")  # The further fields are the formats' options.

    provider: Annotated[str, Effect(replay_flag="--provider")] = "torch"
    baseline: str | None = None
    seed: Annotated[
        NonNegativeInt, Field(lt=1 << 63), Effect(replay_flag="--seed", error_basis="seed {}")
    ] = 0
    input_dist: Annotated[
        Literal["uniform", "normal"], Effect(replay_flag="--input-dist", error_basis="{}")
    ] = "uniform"
    ignore_tensor_files: bool = False
    perf: bool = False
    """Time the rows of formats that do not say whether a row is func or perf."""
    timeout: Annotated[
        PositiveFloat, Effect(may_change_on_resume=True, replay_flag="--timeout")
    ] = 600
    """Seconds for one case."""
    repeats: Annotated[PositiveInt, Effect(replay_flag="--repeats")] = 1
    """Executions of each func case. Every one must pass."""
    deterministic: Annotated[bool, Effect(replay_flag="--deterministic")] = False
    """Execute each case at least three times, and fail it unless the bits are the same."""
    compare: Annotated[str | None, Effect(replay_flag="--compare")] = None
    """None means each format's own default."""
    tolerance: Annotated[dict[str, float | str], Effect(replay_flag="--tolerance")] = {}
    """Options of the comparison method."""
    third_party: Annotated[str | None, Effect(replay_flag="--third-party")] = None
    """The provider whose error `cross_check` and CV_FUSION measure ours against."""
    golden_mode: Annotated[
        Literal["Enable", "Disable", "Promote"], Effect(replay_flag="--golden-mode")
    ] = "Enable"
    allow_packages: Annotated[tuple[str, ...], Effect(replay_flag="--allow-package")] = ()
    """Packages besides torch and torch_npu whose functions a case may name."""
    timing: TimingSettings = TimingSettings()
    dump: Annotated[DumpSettings, RESUMABLE] = DumpSettings()
    single_log: Annotated[bool, RESUMABLE] = False
    """Keep what every case printed, and not only what the failures printed."""

    @property
    def providers(self) -> list[str]:
        """Returns every provider that has a part in the sweep."""
        return [name for name in (self.provider, self.baseline, self.third_party) if name]


class FormatOptions(Section):
    """Settings that one format adds at the top level of a job."""

    @classmethod
    def of(cls: type[_Options], settings: Settings) -> _Options:
        last = _LAST_OPTIONS.get(cls)
        if not (last and last[0] is settings):
            given = {n: getattr(settings, n) for n in cls.model_fields if hasattr(settings, n)}
            last = _LAST_OPTIONS[cls] = settings, cls.model_construct(**given)
        options: _Options = last[1]
        return options


_LAST_OPTIONS: dict[type, tuple[Settings, Any]] = {}
"""Every case asks for them, and making them costs more than a small kernel does."""
