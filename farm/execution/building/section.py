"""What the kinds of job that compile something have in common."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import PositiveFloat

from farm.cases.model import Case, CaseFile
from farm.fields import SectionPath
from farm.settings import Section
from farm.socs import Soc

_Self = TypeVar("_Self", bound="BuildSection")

_DAY_S = 86_400
_MARGIN_S = 300


class BuildSection(Section):
    cache: SectionPath | None = None
    """Where builds are kept.

    By default it is a private folder under the system's temporary folder.
    """
    build_timeout: PositiveFloat = 1800
    """Seconds for each command of a build."""
    timeout: PositiveFloat | None = None
    """Seconds for one test or evaluation. By default it is the sweep's timeout."""

    def anchored(self: _Self, folder: Path) -> _Self:
        """Returns a copy whose `cache` is an absolute path, where it was relative to `folder`."""
        cache = self.cache and (folder / self.cache.expanduser()).absolute()
        return self.model_copy(update={"cache": cache})


@dataclass(frozen=True, slots=True, kw_only=True)
class BuildCase(Case):
    """Its one file is the snapshot of its sources."""

    job: BuildSection

    @property
    def sources(self) -> CaseFile:
        return self.files[0]

    def applies_to(self, soc: Soc) -> bool:
        return self.soc in (soc, None)

    @property
    def time_limit(self) -> float:
        """This limit is a last resort.

        Such a case times its own children, and may have to build again first.
        """
        return 6 * self.job.build_timeout + 2 * (self.job.timeout or _DAY_S) + _MARGIN_S
