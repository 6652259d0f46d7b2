"""The settings that ATB's format adds to a job."""

from typing import Annotated

from pydantic import PositiveFloat

from farm.fields import JobPath
from farm.settings import Effect, FormatOptions


class AtbOptions(FormatOptions):
    atb_checkout: Annotated[JobPath | None, Effect(replay_flag="--atb-checkout")] = None
    baseline_limit: PositiveFloat = 1.05
