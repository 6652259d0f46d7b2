"""What a case's runner works with."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from farm.cases.model import CaseFile
from farm.devices.base import Device
from farm.execution import timing
from farm.execution.card_use import CardUse
from farm.execution.kernel_time import KernelTimer
from farm.execution.user_code import UserFile
from farm.outcome import Timing
from farm.process.libraries import LoadedLibraries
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
    plugins: tuple[UserFile, ...] = ()
    locate: Callable[[CaseFile], Path] = _in_place
    """Where a case's file lies on this node."""
    scratch: Path = field(default_factory=lambda: Path(tempfile.gettempdir()))
    """A folder for temporary files. In a sweep, it is removed at the end."""
    rank: int = 0
    libraries: LoadedLibraries | None = None
    hand_over_timing: Callable[[Callable[[], object]], None] | None = None
    """If this is set, a trial does not time its case, and passes the kernel's launch to this."""
    kernel_timer: KernelTimer = field(default_factory=KernelTimer)
    card_use: CardUse = field(default_factory=CardUse)
    earlier_verdicts: Mapping[str, str] = field(default_factory=dict)
    """By the id of each row whose verdict may be reused. The text is empty if it has none yet."""
    code_hash: str = ""
    """Verdicts are reused only where this is equal."""
    _providers: dict[str, Provider] = field(default_factory=dict)

    def provider(self, name: str) -> Provider:
        if name not in self._providers:
            self._providers[name] = PROVIDERS[name](self.device)
        return self._providers[name]

    def origin(self, op: str) -> dict[str, str]:
        """Says where the kernel under test came from, if its provider has been used."""
        provider = self._providers.get(self.settings.provider)
        return provider.origin(op) if provider else {}

    def time(
        self, work: timing.Work, baseline: tuple[str, timing.Work] | None, samples: int | None
    ) -> Timing:
        """Times `work` by the job's method. The ranks of a collective give a count of `samples`."""
        device, settings = self.device, self.settings.timing
        if settings.method == "clock":
            return timing.measure(device, settings, work, baseline, fixed_samples=samples)
        timer = self.kernel_timer
        return timer.record(device, settings, self.scratch, work, baseline, fixed_samples=samples)
