"""Building the double of CANN's aclnn libraries, and running cases against it."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from tests.support.ascend import DOUBLES, on_npu

SOURCES = DOUBLES / "aclnn"


class Ran(NamedTuple):
    outcome: object
    launches: int


def compile_library(target, *arguments):
    target.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-Wl,--no-as-needed", "-o", target, *arguments]
    subprocess.run(command, check=True)


def install(home):
    """Lays the double out as CANN is, and returns the folder."""
    if not shutil.which("cc"):
        pytest.skip("the double of aclnn needs a C compiler")
    base = home / "lib64" / "libnnopbase.so"
    compile_library(base, SOURCES / "runtime.c")
    compile_library(base.with_name("libopapi_math.so"), SOURCES / "operators.c", base)
    base.with_name("libascendcl.so").symlink_to(base)
    (home / "include" / "aclnnop").mkdir(parents=True)
    shutil.copy(SOURCES / "operators.h", home / "include" / "aclnnop")
    return home


def run_aclnn(home, case, *, fault="", env=None, plugins=(), **settings):
    """Fails the test if the call has misused the library or has leaked."""
    env = {"ASCEND_HOME_PATH": str(home), **(env or {})}
    outcome, launches, report = on_npu(
        _run, case, env, plugins, settings, double={"aclnn_fault": fault}
    )
    assert not report, report
    return Ran(outcome, launches)


def _run(case, env, plugins, settings):
    from farm.formats.running import open_context, run_case
    from farm.settings import Settings
    from farm.socs import Soc

    with patch.dict(os.environ, env):
        settings = Settings(provider="aclnn", **settings)
        outcome = run_case(case, open_context("npu", settings, Soc.ASCEND_910B, plugins))
    library = ctypes.CDLL(str(Path(env["ASCEND_HOME_PATH"], "lib64", "libnnopbase.so")))
    library.double_report.restype = ctypes.c_char_p
    return outcome, library.double_launches(), library.double_report().decode()
