"""Everything that a sweep can be told, in a job file or by flags."""

import re
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
)

from farm.execution.building.source import SourceSection
from farm.fields import JobPath, OneOrMore, SocName
from farm.formats.base import FORMATS
from farm.job import withholding
from farm.job.known_failures import KnownFailure
from farm.job.selection import Selection
from farm.peaks import Overrides
from farm.process.environment import Environment
from farm.settings import RESUMABLE, FormatOptions, Settings
from farm.socs import Soc
from farm.store.runs import DEFAULT_TRACK

ANY_OPERATOR = "*"


def _by_operator(value: Any) -> Any:
    return value if isinstance(value, dict) else {ANY_OPERATOR: value}


def _web_address(address: str) -> str:
    if not re.fullmatch(r"https?://[^\s@?#]+", address):
        raise ValueError("give an address such as http://HOST:9750, without a password")
    return address


class Job(Settings, Environment):
    """The settings of every job. `job_model` adds the options of the formats."""

    model_config = ConfigDict(extra="forbid")

    # What runs. A resumed run compares the cases and plugins that these lead to.
    folder: Annotated[JobPath, RESUMABLE] = Field(default=".", validate_default=True)
    """What relative paths start from: the job file's folder."""
    file: Annotated[JobPath | None, RESUMABLE] = Field(default=None, exclude=True)
    """The job file that was read. Only a stored job has this field, to find withheld values."""
    cases: Annotated[OneOrMore[JobPath], RESUMABLE] = ()
    select: Annotated[Selection, RESUMABLE] = Selection()
    plugins: Annotated[OneOrMore[JobPath], RESUMABLE] = ()
    max_elements: PositiveInt | None = None

    # The build under test
    source: SourceSection | None = None
    commit: str | None = None
    """The revision of `source` to build. None means the working tree."""
    bisect_minutes: Annotated[PositiveFloat | None, RESUMABLE] = None
    """The time that a sweep may spend afterwards on bisecting the regressions that it opened."""

    # Where
    device: str | None = None
    address: Annotated[str | None, RESUMABLE] = None
    workers: Annotated[PositiveInt | None, RESUMABLE] = None
    """The most devices, or CPU slots, to use on each node."""
    executors_per_card: Annotated[PositiveInt | None, RESUMABLE] = None
    """How many func cases a card has in progress at once. By default its host's cores decide."""
    priority: Annotated[int, Field(ge=-1_000_000, le=1_000_000), RESUMABLE] = 0
    """On a cluster that sweeps share, the higher one gets the devices first."""
    soc: OneOrMore[SocName] = ()
    per_soc: dict[SocName, Environment] = {}
    allow_mixed_builds: Annotated[bool, RESUMABLE] = False
    node_wait_s: Annotated[NonNegativeFloat, RESUMABLE] = 10
    """How long a cluster may have no device for the remaining rows before the sweep gives up."""

    # How
    isolate: Annotated[Literal["shard", "case", "all"], RESUMABLE] = "shard"
    """What gets a fresh executor: each perf shard, each perf case, or every case."""
    retries: Annotated[NonNegativeInt, RESUMABLE] = 0
    memory_limit_gb: Annotated[PositiveFloat | None, RESUMABLE] = None
    """Host memory for one executor."""
    confirm: Annotated[bool, RESUMABLE] = True
    """If this is set, a perf case is measured again when it looks slower than its history."""
    judge_afresh: Annotated[float, Field(ge=0, le=1), RESUMABLE] = 0.05
    """The share of the rows that get a new golden although an earlier verdict could be reused."""
    peaks: Overrides = {}
    known_failures: Annotated[OneOrMore[KnownFailure], RESUMABLE] = ()
    strict: Annotated[bool, RESUMABLE] = False

    # Under which name
    track: str = Field(default=DEFAULT_TRACK, min_length=1)
    labels: Annotated[dict[str, str], RESUMABLE] = {}
    history: bool = True
    """False makes the run an experiment."""

    # Who is told
    owners: Annotated[dict[str, OneOrMore[str]], BeforeValidator(_by_operator), RESUMABLE] = {}
    """By operator. These win over CODEOWNERS, except for those of `ANY_OPERATOR`."""
    notify: Annotated[OneOrMore[str], RESUMABLE] = ()
    """Apprise URLs."""
    dashboard: Annotated[Annotated[str, AfterValidator(_web_address)] | None, RESUMABLE] = None
    """Where people reach `farm serve`."""

    @model_serializer(mode="wrap")
    def _as_stored(self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """As JSON, which is how it is stored, a job holds no secret."""
        fields = serialize(self)
        if info.mode_is_json():
            withholding.withhold(fields)
            fields |= {"file": str(self.file)} if self.file and not info.include else {}
        # A job that is stored and read again must still leave the provider to its plugins.
        if self.plugins and "provider" not in self.model_fields_set:
            fields.pop("provider", None)
        return fields

    def settings(self) -> Settings:
        """Returns the part that executors need, with the options of the formats."""
        of_job_only = Job.model_fields.keys() - Settings.model_fields.keys()
        # An executor must see that no provider was named, since a plugin's is then the default.
        left_out = of_job_only | ({"provider"} - self.model_fields_set)
        return Settings(**{name: value for name, value in self if name not in left_out})

    def environment(self, soc: Soc) -> Environment:
        own = self.per_soc.get(soc, Environment())
        return Environment(setup=self.setup + own.setup, env=self.env | own.env)


def job_model() -> type[Job]:
    """Returns the model that job files are checked against."""
    return _with_options(*({each.options: None for each in FORMATS.values()}))


@cache
def _with_options(*options: type[FormatOptions]) -> type[Job]:
    bases: Any = (Job, *(each for each in options if each is not FormatOptions))
    model: type[Job] = create_model("Job", __base__=bases)
    return model
