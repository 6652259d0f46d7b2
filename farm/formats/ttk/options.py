"""The settings that TTK's format adds to a job."""

from typing import Annotated

from farm.fields import JobPath
from farm.settings import Effect, FormatOptions


class TtkOptions(FormatOptions):
    ttk_checkout: Annotated[JobPath | None, Effect(replay_flag="--ttk-checkout")] = None
