"""What a toolchain provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from farm.formats.custom.job import CustomOperatorJob
from farm.process.command import Finished, run_command


class Toolchain(ABC):
    """Works in a private copy of the operator's folder. A step that fails raises Stopped."""

    def __init__(self, job: CustomOperatorJob) -> None:
        self.job = job
        self._log = ""

    @abstractmethod
    def versions(self) -> list[str]:
        """Returns all that a build depends on besides the sources. It is quick."""

    def check(self) -> None:  # noqa: B027
        """Makes the slower checks. Only the first stage calls this."""

    @abstractmethod
    def generate(self, work: Path) -> list[Path]:
        """Makes a project that `build.sh` builds, and returns its products."""

    @abstractmethod
    def build(self, work: Path) -> list[Path]:
        """Builds and installs. The first product has the kernels, and the last is to be loaded."""

    def environment(self, work: Path) -> dict[str, str]:
        """Returns what a process needs from its start, to find the kernels."""
        return {}

    def run(
        self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
    ) -> Finished:
        finished = run_command(command, folder, self.job.build_timeout, env)
        self._log += finished.log
        return finished

    def take_log(self) -> str:
        """Returns the log of the commands since the last call."""
        log, self._log = self._log, ""
        return log
