"""How cases are run and judged: the part of a job that executors need."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt


class Section(BaseModel):
    """A part of a job file. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TimingSettings(Section):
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
    """For the whole run. Dumps past it are left out, and the result says so."""


class Settings(Section):
    provider: str = "torch"
    baseline: str | None = None
    seed: NonNegativeInt = Field(default=0, lt=1 << 63)
    timeout: PositiveFloat = 600
    """Seconds for one case."""
    repeats: PositiveInt = 1
    """Executions of each func case. Every one must pass."""
    compare: str | None = None
    """None: each case format's own default."""
    tolerance: dict[str, float | str] = {}
    """Options of the comparison method."""
    third_party: str | None = None
    """The provider whose error `cross_check` and CV_FUSION measure ours against."""
    input_dist: Literal["uniform", "normal"] = "uniform"
    golden_mode: Literal["Enable", "Disable", "Promote"] = "Enable"
    timing: TimingSettings = TimingSettings()
    dump: DumpSettings = DumpSettings()
    single_log: bool = False
    """Keep what every case printed, and not only that of the ones that did not pass."""
    atb_checkout: Path | None = None
    ttk_checkout: Path | None = None
    allow_packages: tuple[str, ...] = ()
    """Packages besides torch and torch_npu that a TTK row's `api_name` may come from."""

    @property
    def providers(self) -> list[str]:
        """Every provider that has a part in the sweep."""
        return [name for name in (self.provider, self.baseline, self.third_party) if name]
