"""Running an ATB row."""

from farm.execution.atb.trial import run

__all__ = ["run"]
