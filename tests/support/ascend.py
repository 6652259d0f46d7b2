"""Running against the doubles of the Ascend software; see tests/doubles/README.md."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from unittest.mock import patch

DOUBLES = Path(__file__).parents[1] / "doubles"


def environment(**settings):
    """The variables that give a child process two Ascend910B3 cards, or as `settings` say."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(DOUBLES), os.environ.get("PYTHONPATH")])),
        "PATH": f"{DOUBLES / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "ATB_HOME_PATH": str(DOUBLES / "atb"),
        **{f"DOUBLE_NPU_{name.upper()}": str(value) for name, value in settings.items()},
    }


def on_npu(function, *args, double=None, **kwargs):
    """Calls an importable function in a shared child process, with the `double`'s settings."""
    return _child().submit(_call, function, args, kwargs, double or {}).result()


def run_npu_row(cells, double=None, plugins=(), **settings):
    return on_npu(_run_row, cells, plugins, settings, double=double)


def reason_of_profiling(cells, variables, export_s):
    """Call it through `on_npu`."""
    with patch.dict(os.environ, variables), patch("farm.profilers.ascend.EXPORT_S", export_s):
        return _run_row(cells, (), {"timing": {"method": "profiler", "budget_s": 0.01}}).reason


def atb_versions(home):
    return on_npu(_atb_versions, home)


@cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _call(function, args, kwargs, double):
    if str(DOUBLES) not in sys.path:
        sys.path.insert(0, str(DOUBLES))
    with patch.dict(os.environ, environment(**double)):
        from torch_npu.state import Process

        Process.fault = None
        return function(*args, **kwargs)


def _run_row(cells, plugins, settings):
    from farm.formats.running import open_context, run_case
    from farm.settings import Settings
    from farm.socs import Soc
    from tests.support.rows import to_case

    soc = Soc.of_chip(os.environ.get("DOUBLE_NPU_CHIP", "Ascend910B3"))
    context = open_context("npu", Settings(**settings), soc, plugins)
    # Whether a timing is disturbed is then up to the double, and not to this machine's load.
    with patch("farm.execution.timing._preemptions", return_value=0):
        return run_case(to_case(cells), context)


def _atb_versions(home):
    from farm.devices.npu import Npu
    from farm.providers.native import Native

    os.environ["ATB_HOME_PATH"] = str(home)
    return Native(Npu()).versions()
