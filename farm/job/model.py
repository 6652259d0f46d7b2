"""Everything that a sweep can be told, in a job file or by flags."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from farm.custom.job import CustomOperatorJob
from farm.job.fields import JobPath, OneOrMore, SocName
from farm.job.known_failures import KnownFailure
from farm.job.selection import Selection
from farm.settings import Section, Settings
from farm.simulator.job import SimulatorJob
from farm.socs import Soc
from farm.store.runs import DEFAULT_TRACK


class Environment(Section):
    """What an executor's process starts with."""

    setup: OneOrMore[JobPath] = ()
    """Scripts that each node sources with bash, in order."""
    env: dict[str, str] = {}
    """Set after them. `${NAME}` stands for a variable of the node."""


class Job(Settings, Environment):
    folder: JobPath = Field(default=".", validate_default=True)
    """What relative paths start from: the job file's folder."""

    # What
    cases: OneOrMore[JobPath] = ()
    simulator: OneOrMore[SimulatorJob] = ()
    custom_operators: OneOrMore[CustomOperatorJob] = ()
    select: Selection = Selection()
    max_elements: PositiveInt | None = None
    ignore_tensor_files: bool = False
    perf: bool = False
    """Time TTK's rows, which do not say whether they are func or perf."""
    plugins: OneOrMore[JobPath] = ()
    atb_checkout: JobPath | None = None
    ttk_checkout: JobPath | None = None

    # Where
    device: str | None = None
    address: str | None = None
    workers: PositiveInt | None = None
    """The most devices, or CPU slots, to use on each node."""
    soc: OneOrMore[SocName] = ()
    per_soc: dict[SocName, Environment] = {}
    allow_mixed_builds: bool = False
    node_wait_s: NonNegativeFloat = 10
    """How long a cluster may have no device for the remaining rows before the sweep gives up."""

    # How
    isolate: Literal["shard", "case", "all"] = "shard"
    """What gets a fresh executor: each perf shard, each perf case, or every case."""
    retries: NonNegativeInt = 0
    memory_limit_gb: PositiveFloat | None = None
    """Host memory for one executor."""
    confirm: bool = True
    """Measure a perf case again if it looks slower than its history."""
    baseline_limit: PositiveFloat = 1.05
    known_failures: OneOrMore[KnownFailure] = ()
    strict: bool = False

    # Under which name
    track: str = Field(default=DEFAULT_TRACK, min_length=1)
    labels: dict[str, str] = {}

    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})

    def environment(self, soc: Soc) -> Environment:
        own = self.per_soc.get(soc, Environment())
        return Environment(setup=self.setup + own.setup, env=self.env | own.env)
