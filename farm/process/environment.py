"""What a job's `setup` scripts and `env` come to on this host."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from farm.errors import FarmError
from farm.fields import JobPath, OneOrMore
from farm.process.command import run_command
from farm.settings import Section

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
    """Set after them. `${NAME}` stands for a variable of the node."""


def resolve(setup: Sequence[Path], env: Mapping[str, str]) -> dict[str, str]:
    """The variables that they add or change."""
    after = _sourced(setup) if setup else dict(os.environ)
    for name, value in env.items():
        after[name] = re.sub(r"\$\{(\w+)\}", lambda match: after.get(match[1], ""), value)
    return {
        name: value
        for name, value in after.items()
        if os.environ.get(name) != value and name not in _SHELLS_OWN
    }


def _sourced(scripts: Sequence[Path]) -> dict[str, str]:
    for script in scripts:
        if not script.is_file():
            raise FarmError(f"the setup script {script} is missing")
    command = ["bash", "-c", _SOURCE_ALL, "bash", sys.executable, *map(str, scripts)]
    finished = run_command(command, None, _SETUP_S, os.environ, capture=True)
    if finished.code is None:
        raise FarmError(f"the setup scripts did not end within {_SETUP_S} s")
    if finished.code or not finished.output:
        errors = finished.log.partition("\n")[2].strip()
        raise FarmError(f"setup failed: {errors[-500:] or 'a script called exit'}")
    variables: dict[str, str] = json.loads(finished.output)
    return variables
