"""What a job's `setup` scripts and `env` come to on this host."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from farm.errors import FarmError
from farm.fields import JobPath, OneOrMore
from farm.process.command import run_command
from farm.settings import Section

BUILD_VARIABLE = "FARM_BUILD"
"""Names the folder that holds the artifacts of the build under test."""

_BUILD = re.compile(rf"\${BUILD_VARIABLE}\b|\$\{{{BUILD_VARIABLE}\}}")
_EARLIER = "FARM_EARLIER_VALUES"
_SETUP_S = 120
_SHELLS_OWN = ("_", "SHLVL", "PWD", "OLDPWD")
_SOURCE_ALL = """
farm_python=$1; shift; farm_scripts=("$@"); set --
for farm_script in "${farm_scripts[@]}"; do
    source "$farm_script" >&2 || { echo "$farm_script ended with status $?" >&2; exit 1; }
done
exec "$farm_python" -I -S -c 'import json, os; print(json.dumps(dict(os.environ)))'
"""


class Environment(Section):
    """What an executor's process starts with."""

    setup: OneOrMore[JobPath] = ()
    """Scripts that each node sources with bash, in order."""
    env: dict[str, str] = {}
    """These are set after the scripts. `${NAME}` stands for a variable of the node."""


def resolve(
    setup: Sequence[Path], env: Mapping[str, str], build: Path | None = None
) -> dict[str, str]:
    """Returns the variables that they add or change. `build` holds the artifacts, if any."""
    after = dict(os.environ)
    if build:
        after[BUILD_VARIABLE] = str(build)
        setup = [in_build(script, build) for script in setup]
        env = {name: _BUILD.sub(f"${{{BUILD_VARIABLE}}}", value) for name, value in env.items()}
    if setup:
        after = _sourced(setup, after)
    for name, value in env.items():
        after[name] = re.sub(r"\$\{(\w+)\}", lambda match: after.get(match[1], ""), value)
    return {
        name: value
        for name, value in after.items()
        if os.environ.get(name) != value and name not in _SHELLS_OWN
    }


def in_build(script: Path, build: Path | None) -> Path:
    """Returns the path of a script, which the job may have written as `$FARM_BUILD/...`."""
    parts = _BUILD.split(str(script))
    return Path(f"{build}{parts[-1]}") if build and len(parts) > 1 else script


def undoable(changes: Mapping[str, str]) -> dict[str, str]:
    """Adds a record of the present values, so that a process with these can use `undone`."""
    earlier = {name: os.environ.get(name) for name in changes}
    return {**changes, _EARLIER: json.dumps(earlier)} if changes else {}


@contextmanager
def undone() -> Iterator[None]:
    """In the block, this process has the node's own variables and not those of its job."""
    with mock.patch.dict(os.environ):
        for name, value in json.loads(os.environ.pop(_EARLIER, "{}")).items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        yield


def _sourced(scripts: Sequence[Path], before: Mapping[str, str]) -> dict[str, str]:
    for script in scripts:
        if not script.is_file():
            raise FarmError(f"the setup script {script} is missing")
    command = ["bash", "-c", _SOURCE_ALL, "bash", sys.executable, *map(str, scripts)]
    finished = run_command(command, None, _SETUP_S, before, capture=True)
    if finished.code is None:
        raise FarmError(f"the setup scripts did not end within {_SETUP_S} s")
    if finished.code or not finished.output:
        errors = finished.log.partition("\n")[2].strip()
        raise FarmError(f"setup failed: {errors[-500:] or 'a script called exit'}")
    variables: dict[str, str] = json.loads(finished.output)
    return variables
