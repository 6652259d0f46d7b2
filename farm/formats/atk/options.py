"""The settings that ATK's format adds to a job."""

from typing import Annotated

from farm.settings import Effect, FormatOptions


class AtkOptions(FormatOptions):
    atk_executors: Annotated[bool, Effect(replay_flag="--atk-executors")] = False
    """Run the Python file beside each ATK file, which holds the reference of its cases."""
