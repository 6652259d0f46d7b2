"""The fields of the `details` column that the farm itself reads back."""

from typing import Any

from pydantic import BaseModel


class Details(BaseModel):
    """A format may store further keys, which only people read."""

    notes: list[str] = []
    dumps_over_budget: list[str] = []
    stages: list[dict[str, Any]] = []
    """The name, status and seconds of each step of a build."""
    versions: list[str] = []
    """The versions of the tools that built the case."""
    host_times_us: dict[str, float] = {}

    @classmethod
    def of(cls, text: str | None) -> "Details":
        return cls.model_validate_json(text or "{}")
