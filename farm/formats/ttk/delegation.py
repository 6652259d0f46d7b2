"""Handing a row to an installed TTK, on this executor's card."""

import csv
import importlib.util
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.devices.npu import Npu
from farm.errors import Unsupported
from farm.execution.context import Context
from farm.formats.ttk import columns, reports
from farm.formats.ttk.case import TtkCase, TtkMode
from farm.formats.ttk.options import TtkOptions
from farm.formats.ttk.row import file_names
from farm.outcome import Outcome, Status
from farm.precision.methods import named
from farm.process.command import run_command
from farm.settings import Settings

_METHODS = ("mixed", "stat_rel_err", "close", "cosine", "binary", "requant", "cross_check")
_PACKAGES = {"tf": "tensorflow", "onnx": "onnx"}
_KERNELS_ONLY = ("op_name", "input_shapes", "input_dtypes", "input_formats")
_APIS_ONLY = ("api_name", "tensor_view_shapes", "tensor_dtypes", "tensor_formats")
_SHARE_OF_TIMEOUT = 0.95
"""TTK is stopped just before the executor would be, so that its log is kept."""


def run(case: TtkCase, context: Context) -> Outcome:
    _check(case, context)
    for _ in range(context.settings.repeats):
        # TTK writes logs, dumps and kernels into its working folder, so each run gets its own.
        with tempfile.TemporaryDirectory(prefix="ttk-", dir=context.scratch) as folder:
            outcome = _once(case, context, Path(folder))
        if outcome.status is not Status.PASSED:
            break
    return outcome


def _check(case: TtkCase, context: Context) -> None:
    settings = context.settings
    for name in (case.op, case.golden_api or "disable") if case.mode is TtkMode.E2E else ():
        prefix = name.partition(".")[0]
        package = _PACKAGES.get(prefix, prefix)
        if name != "disable" and not {prefix, package} & set(settings.allow_packages):
            raise Unsupported(f"{name} needs the package {package}; --allow-package allows it")
    subject = f"{case.op if case.mode is TtkMode.E2E else f'a {case.mode} row'} runs through TTK"
    if case.mode is TtkMode.ACLNN:
        subject = "without --provider aclnn, an aclnn row runs through TTK"
    if checkout := TtkOptions.of(settings).ttk_checkout:
        if not (checkout / "ttk" / "__main__.py").is_file():
            raise Unsupported(f"{subject}, and {checkout} is no checkout of it on this node")
    elif importlib.util.find_spec("ttk") is None:
        raise Unsupported(f"{subject}, which is not installed; --ttk-checkout names a copy")
    if context.device.kind != Npu.kind:
        raise Unsupported(f"{subject}, which needs an NPU")
    if settings.tolerance or (settings.compare and named(settings.compare).name not in _METHODS):
        raise Unsupported(f"{subject}, which takes no --tolerance and only {', '.join(_METHODS)}")


def _once(case: TtkCase, context: Context, folder: Path) -> Outcome:
    settings, env = context.settings, dict(os.environ)
    cells = _cells(case, context)
    with (folder / "case.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([cells.keys(), cells.values()])
    # TTK also asks the driver about its card, and the driver knows only the host's numbers.
    visible, index = env.pop(Npu.visibility_variable, None), context.device.index
    card = visible.split(",")[index] if visible else str(index)
    env["NPU_DUMP_PATH"] = str(folder / reports.DUMPS)
    if checkout := TtkOptions.of(settings).ttk_checkout:
        paths = (str(checkout.absolute()), env.get("PYTHONPATH"))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    command: list[str | Path] = [
        *(sys.executable, "-m", "ttk", case.mode.value),
        *("-i", folder / "case.csv", "-o", folder / reports.RESULTS),
        *("--device-whitelist", card),  # Every release takes this spelling of --devices.
        *_options(settings),
    ]
    if context.plugins:
        command += ["--plugin", ",".join(str(each.path) for each in context.plugins)]
    finished = run_command(command, folder, settings.timeout * _SHARE_OF_TIMEOUT, env)
    outcome = reports.outcome(case, settings, folder, finished)
    keep_log = settings.single_log or outcome.status is not Status.PASSED
    return replace(outcome, log=finished.log if keep_log else None)


def _options(settings: Settings) -> Iterator[str]:
    yield from ("--pc", "1", "--proc-timeout", str(math.ceil(settings.timeout)))
    yield from ("--seed", str(settings.seed + 1))  # To TTK, 0 means no seed.
    yield from ("--input-dist", settings.input_dist, "--golden-mode", settings.golden_mode)
    if settings.compare:
        yield from ("--compare", named(settings.compare).name)
    dump = settings.dump
    if dump.roles:
        yield from ("--dump", ",".join(dump.roles))
    # A failure's tensors are needed for its diagnosis, whether or not they are kept.
    yield from (
        "--dump-on-fail",
        "--dump-format",
        dump.format if dump.roles or dump.on_fail else "npy",
    )


def _cells(case: TtkCase, context: Context) -> dict[str, str]:
    """TTK evaluates cells, so it gets only those that the reader found to be plain data."""
    foreign = _APIS_ONLY if case.mode in (TtkMode.KERNEL, TtkMode.GEIR) else _KERNELS_ONLY
    cells = {
        column: cell
        for column, cell in case.cells
        if column in columns.COMPUTATION and column not in foreign
    }
    paths = {file.name: str(context.locate(file)) for file in case.files}

    def located(entry: Any) -> Any:
        return tuple(map(located, entry)) if isinstance(entry, list) else paths.get(entry)

    cells |= {c: repr(located(file_names(cells[c]))) for c in columns.FILES if c in cells}
    # TTK seeds a case by its name, and the farm by its id.
    return {"testcase_name": case.case_id, **cells}
