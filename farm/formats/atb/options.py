"""The settings that ATB's format adds to a job."""

from typing import Annotated

from pydantic import PositiveFloat

from farm.fields import JobPath
from farm.settings import Effect, FormatOptions


class AtbOptions(FormatOptions):
    atb_checkout: Annotated[JobPath | None, Effect(replay_flag="--atb-checkout")] = None
    rules: Annotated[bool, Effect(replay_flag="--no-rules")] = True
    """If false, ATB's argument rules do not bind the provider. A plugin's own rules still do."""
    baseline_limit: PositiveFloat = 1.05
