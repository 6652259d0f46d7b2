"""The file to send to the farm's maintainers."""

import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from farm.devices.tools import ask
from farm.doctor.result import CheckResult
from farm.errors import FarmError
from farm.versions import __version__, installed

_VARIABLES = (
    "ASCEND_HOME_PATH",
    "ASCEND_LAUNCH_BLOCKING",
    "ASCEND_RT_VISIBLE_DEVICES",
    "ATB_HOME_PATH",
    "TASK_QUEUE_ENABLE",
)
"""These are named one by one, since the rest of the environment may hold secrets."""


def report(results: Sequence[CheckResult]) -> dict[str, Any]:
    return {
        "farm": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": installed(),
        "environment": {name: os.environ.get(name) for name in _VARIABLES},
        "npu-smi": {" ".join(args): _said(*args) for args in (["info"], ["info", "-m"])},
        "checks": [asdict(result) for result in results],
    }


def _said(*args: str) -> list[str]:
    try:
        return ask("npu-smi", *args).splitlines()
    except FarmError as error:
        return [str(error)]
