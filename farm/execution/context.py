"""What a case's runner works with."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from farm.cases.model import CaseFile
from farm.devices.base import Device
from farm.providers.base import PROVIDERS, Provider
from farm.settings import Settings
from farm.socs import DEFAULT_SOC, Soc


def _in_place(file: CaseFile) -> Path:
    return Path(file.path)


@dataclass
class Context:
    """Lasts as long as its executor."""

    device: Device
    settings: Settings = field(default_factory=Settings)
    soc: Soc = DEFAULT_SOC
    """Whose rows and rules apply."""
    plugins: tuple[ModuleType, ...] = ()
    locate: Callable[[CaseFile], Path] = _in_place
    """Where a case's file lies on this node."""
    scratch: Path = field(default_factory=lambda: Path(tempfile.gettempdir()))
    """A folder for temporary files. In a sweep, it is removed at the end."""
    rank: int = 0
    _providers: dict[str, Provider] = field(default_factory=dict)

    def provider(self, name: str) -> Provider:
        if name not in self._providers:
            self._providers[name] = PROVIDERS[name](self.device)
        return self._providers[name]
