"""How a step ends badly, with the fix where its log shows a known cause."""

import re

from farm.outcome import Outcome, Status
from farm.process.command import Finished

_FIXES = {
    r"ASCEND_HOME_PATH (is )?not set": "source CANN's set_env.sh, as with the job's `setup`",
    r"Could NOT find GTest|gtest/gtest\.h: No such file|Build step for googletest failed": (
        "install GoogleTest, or pass --cmake_prefix_path in `arguments`"
    ),
    r"Could not find a suitable compiler": "name g++ 13+ as the `compiler`",
    r"error.*RoundRType": "this CANN needs the __cce_simd:: namespace; use a newer pto-isa",
    r"pytorch_npu_helper\.hpp.*(No such file|not found)": (
        "copy pytorch_npu_helper.hpp from CAKE2's template into the operator's folder"
    ),
    r"Python\.h.*(No such file|not found)": "install Python's headers, such as python3-dev",
    r"libc10\.so: cannot open shared object": "import torch before custom_ops_lib",
    r"cannot open shared object file": (
        "add the library's folder to LD_LIBRARY_PATH, as with the job's `setup` or `env`"
    ),
    r"PyInit_custom_ops_lib": "the binding defines no module; it needs its PYBIND11_MODULE block",
    r"cannot stat .*binary/.*\.json": (
        "no kernel was compiled; look for empty scripts in cmake/util/ of CANN's project template"
    ),
    r"Error 126|\.sh: Permission denied": (
        "a script cannot be executed; check its mode, and that the `cache` is not mounted noexec"
    ),
    r"(?s)ascendc_compile_kernel\.py.{0,2000}FileExistsError": (
        "add exist_ok=True to os.makedirs in ascendc_compile_kernel.py of CANN's project template"
    ),
}

_COMPLAINTS = (
    r"\berror: (?!ld returned|linker command failed|command '.*' failed)",
    r"undefined reference|multiple definition of|cannot find -l",
    r"CMake Error|\[ERROR\]",
    r"^\w*(Error|Exception)\b",
    r"\berror: ",
)
"""The most informative kind comes first.

A line that only says that another program failed comes last.
"""


class Stopped(Exception):
    """A step cannot go on. Its runner returns `outcome`."""

    def __init__(self, status: Status, reason: str, log: str | None = None) -> None:
        super().__init__(reason)
        text = f"{reason}\n{log}"
        fix = next((fix for sign, fix in _FIXES.items() if re.search(sign, text)), None)
        self.outcome = Outcome(
            status,
            f"{reason}. Fix: {fix}" if fix else reason,
            judged_by=None if status is Status.ERROR else "provider",
            log=log,
            details={"next_step": fix} if fix else {},
        )


def demand(made: object, step: str, product: str, finished: Finished) -> None:
    """Judges a command by what it made, since many tools of this field exit with 0 regardless."""
    if finished.code is None:
        raise Stopped(Status.TIMEOUT, f"{step} {finished.ending}", finished.log)
    if not made:
        cause = complaint(finished.log) or f"it {finished.ending}"
        raise Stopped(Status.FAILED, f"{step} made no {product}: {cause}", finished.log)


def complaint(log: str) -> str | None:
    """Returns the line that best says what went wrong, with its paths cut to their last part."""
    for sign in _COMPLAINTS:
        for line in log.splitlines()[1:]:
            if re.search(sign, line):
                return re.sub(r"(?<!\S)/\S*/", "", line.strip()[:2000])[:300]
    return None
