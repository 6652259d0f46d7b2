"""What the kinds of job that compile something have in common."""

from pathlib import Path
from typing import TypeVar

from pydantic import PositiveFloat

from farm.settings import Section

_Self = TypeVar("_Self", bound="BuildSection")

_DAY_S = 86_400
_MARGIN_S = 300


class BuildSection(Section):
    cache: Path | None = None
    """Where builds are kept. None: a private folder under the system's temporary folder."""
    build_timeout: PositiveFloat = 1800
    """Seconds for each command of a build."""
    timeout: PositiveFloat | None = None
    """Seconds for one test or evaluation. None: the sweep's."""

    @property
    def time_limit(self) -> float:
        """A backstop. Such a case times its own children, and may have to build again first."""
        return 4 * self.build_timeout + (self.timeout or _DAY_S) + _MARGIN_S

    def anchored(self: _Self, folder: Path) -> _Self:
        """With `cache` as an absolute path, where it was relative to `folder`."""
        cache = self.cache and (folder / self.cache.expanduser()).absolute()
        return self.model_copy(update={"cache": cache})
