"""Plain C++ for the host's processor: a shared library of `extern "C"` functions."""

import shlex
from pathlib import Path

from farm.devices.cpu import Cpu
from farm.execution.building import tools
from farm.execution.building.failures import Stopped, demand
from farm.formats.custom.toolchains.base import Toolchain
from farm.outcome import Status

_SOURCES = (".cpp", ".cc", ".cxx")


class Cpp(Toolchain):
    def versions(self) -> list[str]:
        return [tools.version(self._compiler), Cpu().chip]

    def generate(self, work: Path) -> list[Path]:
        sources = sorted(f"./{path.name}" for path in work.iterdir() if path.suffix in _SOURCES)
        if not sources:
            raise Stopped(Status.FAILED, "the operator's folder has no .cpp file and no op_kernel/")
        always = ["-std=c++17", "-shared", "-fPIC", "-Wl,--no-undefined"]
        command = [self._compiler, *always, *sources, *self.job.flags, "-o", self._library]
        script = work / "build.sh"
        script.write_text(f"set -x\n{shlex.join(command)}\n")
        return [script]

    def build(self, work: Path) -> list[Path]:
        library = work / self._library
        library.unlink(missing_ok=True)
        finished = self.run(["bash", "build.sh"], work)
        demand(library.exists(), "the compiler", "library", finished)
        return [library]

    @property
    def _compiler(self) -> str:
        return tools.compiler(self.job.compiler, "c++", "g++", "clang++")

    @property
    def _library(self) -> str:
        return f"lib{self.job.name}_custom.so"
