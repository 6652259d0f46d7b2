"""What TTK left in its working folder, as an outcome. Its exit status says nothing of a case."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from farm.cases.model import Kind
from farm.errors import FarmError, Unsupported
from farm.files.escaping import file_name
from farm.files.table import read_table
from farm.formats.ttk import results, tolerances
from farm.formats.ttk.case import TtkCase
from farm.formats.ttk.row import declared_bytes
from farm.formats.ttk.specs import Spec
from farm.formats.ttk.values import torch_dtype
from farm.outcome import BLAMED, Outcome, Status
from farm.peaks import Cost
from farm.precision.judging import judge
from farm.process.command import Finished
from farm.settings import Settings

RESULTS, DUMPS = "result.csv", "dump"

_ROLES = {"input": "in", "output": "out", "golden": "golden"}
_DUMP_NAME = re.compile(
    r"(.*?_)??(?P<role>input|output|golden)_[a-z_]*(?P<index>\d+)_?(?P<dtype>\w*)"
)
"""Such as `output_dyn_0_float16`, or `<case>_dyn_output_0` in older releases."""
_OTHER_BUILDS = re.compile(r"_(cst|bin|graph)_")


def outcome(case: TtkCase, settings: Settings, folder: Path, finished: Finished) -> Outcome:
    if finished.code is None:
        return Outcome(Status.TIMEOUT, f"TTK {finished.ending}", "provider", poisoned=True)
    row = _row(folder / RESULTS, case.case_id)
    if row is None:
        last_words = finished.log.strip().rpartition("\n")[2][:300]
        return Outcome(Status.ERROR, f"TTK {finished.ending} and gave no result: {last_words}")
    result = results.outcome(row)
    if case.kind is not Kind.PERF:
        result = replace(result, timing=None)
    elif timing := result.timing:  # TTK takes its times from the profiler.
        timing = replace(timing, kernel_us=timing.latency_us)
        result = replace(result, timing=timing, cost=Cost(declared_bytes(case)))
    if result.status is Status.FAILED:
        result = _diagnosed(result, case, settings, folder / DUMPS)
    return _with_dumps(result, settings, folder / DUMPS)


def _row(path: Path, name: str) -> dict[str, str] | None:
    with suppress(FarmError):
        table = read_table(path, lambda keys: "testcasename" in keys, "TTK's results")
        rows = (dict(zip(table.columns, r.cells, strict=False)) for r in table.records)
        return next((row for row in rows if row.get("testcase_name") == name), None)
    return None


def _diagnosed(failure: Outcome, case: TtkCase, settings: Settings, dumps: Path) -> Outcome:
    """TTK's verdict stands. Where ours agrees on its dumps, our figures and diagnosis are added."""
    with suppress(FarmError, Unsupported, ValueError, TypeError, RuntimeError):
        actual, expected = _tensors(dumps, "output"), _tensors(dumps, "golden")
        actual = [got.reshape(due.shape) for got, due in zip(actual, expected, strict=True)]
        dtypes = [tensor.dtype for tensor in actual]
        rules = [
            tolerances.rule(case, i, dtype, Spec(), settings) for i, dtype in enumerate(dtypes)
        ]
        ours = judge(actual, expected, rules, dtypes=dtypes)
        if ours.status is Status.FAILED:
            reason, details = f"{failure.reason}; {ours.reason}", failure.details | ours.details
            return replace(failure, reason=reason, accuracy=ours.accuracy, details=details)
    return failure


def _tensors(dumps: Path, role: str) -> list[Tensor]:
    """Loads the dumps of the dynamic or eager build. NumPy saves a bfloat16 as plain bytes."""
    found = {}
    for path in dumps.rglob("*.npy"):
        name = _DUMP_NAME.fullmatch(path.stem)
        if name and name["role"] == role and not _OTHER_BUILDS.search(path.stem):
            array = np.load(path, allow_pickle=False)
            if array.dtype.kind == "V":
                dtype = torch_dtype(name["dtype"] or "bfloat16")
                if dtype.itemsize != array.itemsize:
                    raise FarmError(f"{path.name} does not name its dtype")
                tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
            else:
                tensor = torch.from_numpy(array)
            found[int(name["index"])] = tensor
    return [found[index] for index in sorted(found)]


def _with_dumps(result: Outcome, settings: Settings, dumps: Path) -> Outcome:
    everything = settings.dump.on_fail and result.status in BLAMED
    room, artifacts, left_out = settings.dump.budget_mb * 2**20, {}, []
    for path in sorted(dumps.rglob("*.*")):
        name = _DUMP_NAME.fullmatch(path.stem)
        if path.is_file() and (
            everything or (name and _ROLES[name["role"]] in settings.dump.roles)
        ):
            if (size := path.stat().st_size) <= room:
                artifacts[file_name(path.name)] = path.read_bytes()
                room -= size
            else:
                left_out.append(path.name)
    details = {"dumps_over_budget": left_out} if left_out else {}
    return replace(result, artifacts=artifacts, details=result.details | details)
