"""TTK rows for tests, and running them in this process."""

import csv
import io
from pathlib import Path

from farm.cases.model import Source
from farm.formats.ttk.row import parse_row


def e2e(api, shapes="((4,8),(4,8))", dtypes="('float32',)", **cells):
    return {"api_name": api, "tensor_view_shapes": shapes, "tensor_dtypes": dtypes, **cells}


def kernel(op="add", **cells):
    return {
        "op_name": op,
        "input_shapes": "((4,8),(1,))",
        "input_dtypes": "('float16',)",
        "output_shapes": "((4,8),)",
        "output_dtypes": "('float16',)",
        **cells,
    }


def to_case(cells):
    return parse_row(cells, Source("rows.csv", "rows.csv"), 2, Path)


def write_rows(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list({c: None for row in rows for c in row}), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def run_case(case, device=None, plugins=(), **settings):
    from farm.devices.cpu import Cpu
    from farm.execution.context import Context
    from farm.formats import running
    from farm.settings import Settings

    return running.run_case(case, Context(device or Cpu(), Settings(**settings), plugins=plugins))


def run_row(cells, **options):
    return run_case(to_case(cells), **options)


def tensors_of(cells, **options):
    """The outcome, and by role (`input`, `output`, `golden`) the tensors that it dumped."""
    import torch

    outcome = run_row(cells, dump={"roles": ["in", "out", "golden"], "format": "pt"}, **options)
    assert outcome.artifacts, outcome.reason
    found = {"input": [], "output": [], "golden": []}
    for name, data in outcome.artifacts.items():
        found[name.split("_")[0]].append(torch.load(io.BytesIO(data), weights_only=True))
    return outcome, found
