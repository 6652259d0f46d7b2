"""Building one test with the checkout's own launcher, in a copy that is kept for later runs."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.execution.building import cache, snapshot, tools
from farm.execution.building.failures import Stopped, complaint, demand
from farm.execution.context import Context
from farm.formats.simulator.gtest import Program
from farm.formats.simulator.job import SimulatorCase, SimulatorJob
from farm.outcome import Status
from farm.process.command import Finished, run_command

_NO_CASE = "Farm.BuildOnly"
"""The launchers always run what they have built. This filter leaves them nothing to run."""

_ONLY_FOR_BUILDING = ("CMakeFiles", "_deps")
_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL")


@dataclass(frozen=True)
class Build:
    program: Program
    cases: list[str]
    """All the cases that the program has."""
    versions: list[str]
    log: str
    reused: bool

    def copy_for(self, name: str, folder: Path) -> Program:
        """Copies the program to a private `build/`, with no data of other cases and no earlier
        output.
        """
        ignored = {*_ONLY_FOR_BUILDING, *self.cases} - {name}
        source = self.program.path.parents[1]
        shutil.copytree(source, folder, symlinks=True, ignore=lambda *_: ignored)
        return Program(folder / "bin" / self.program.path.name, self.program.env)


@contextmanager
def built(case: SimulatorCase, context: Context) -> Iterator[Build]:
    """Builds unless this node has done so before. No other process uses the build meanwhile."""
    job, sources = case.job, case.sources
    versions = _versions(job)
    key = (sources.digest, job.mode, job.soc, job.arguments, case.op, versions)
    with cache.entry(job.cache, *key, os.environ.get("LD_LIBRARY_PATH")) as entry:
        tree = entry.folder / "checkout"

        def make() -> dict[str, Any]:
            snapshot.unpack(context.locate(sources), tree)
            return _build(job, case.op, tree)

        made, reused = entry.once("build", make)
        program = Program(Path(made["products"][0]), os.environ | made["env"])
        yield Build(program, made["cases"], versions, made["log"], reused)


def _versions(job: SimulatorJob) -> list[str]:
    if job.mode != "cpu":
        return [tools.cann_version(), tools.cmake_version()]
    return [tools.version(tools.compiler(job.compiler, "clang++", "g++")), tools.cmake_version()]


def _build(job: SimulatorJob, test: str, tree: Path) -> dict[str, Any]:
    finished = _launch(job, test, tree)
    path = next(filter(Path.is_file, tree.glob(f"tests/**/build/bin/{test}")), None)
    demand(path, "the build", "program", finished)
    assert path
    if finished.code:
        started = "run binary failed" in finished.log or "[FAIL]" in finished.log
        step = "starting it" if started else "gen_data.py"
        cause = complaint(finished.log) or f"the launcher {finished.ending}"
        raise Stopped(Status.FAILED, f"it was built, but {step} failed: {cause}", finished.log)
    env = _launch_environment(job, path, tree) if job.mode == "sim" else {}
    cases = Program(path, os.environ | env).listed("*")
    for stale in path.parent.rglob("*.dump"):
        stale.unlink()
    return {"products": [str(path)], "env": env, "cases": cases, "log": finished.log}


def _launch(job: SimulatorJob, test: str, tree: Path, *flags: str) -> Finished:
    if job.mode == "cpu":
        own = ["--no-install", *(["--cxx", job.compiler] if job.compiler else [])]
    else:
        own = ["-r", job.mode, "-v", str(job.soc)]
    command = [sys.executable, str(job.script), "-t", test, "-g", _NO_CASE, *own, *job.arguments]
    return run_command([*command, *flags], tree, job.build_timeout)


def _launch_environment(job: SimulatorJob, program: Path, tree: Path) -> dict[str, str]:
    """Returns the variables by which the launcher puts the simulator in place of the runtime.

    They differ between releases of pto-isa and CANN, so the launcher is made to start a script
    that records them. Each case can then run directly, and its own exit status is seen.
    """
    record = program.with_name("environment.json")
    code = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"
    original = program.rename(program.with_name(f"{program.name}.original"))
    program.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', code, str(record)])}\n")
    program.chmod(0o755)
    finished = _launch(job, program.name, tree, "-w")
    original.replace(program)
    demand(record.exists(), "run_st.py -w", "call of the program", finished)
    seen: dict[str, str] = json.loads(record.read_text())
    record.unlink()
    return {
        name: value
        for name, value in seen.items()
        if os.environ.get(name) != value and name not in _SHELL_VARIABLES
    }
