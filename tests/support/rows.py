"""ATB rows for tests, and running them in this process."""

import json
from pathlib import Path

from farm.cases.model import Source
from farm.formats.atb.case import COLUMNS
from farm.formats.atb.row import parse_row


def row(op, params, shapes, dtypes="float16", **cells):
    """The cells of a row whose outputs are left to inference. One dtype serves every input."""
    count = len(shapes.split(";")) if shapes else 0
    return {
        "CaseName": op,
        "OpName": f"{op}Operation",
        "OpParam": json.dumps(params),
        "InNum": str(count),
        "InDType": dtypes if ";" in dtypes else ";".join([dtypes] * count),
        "InFormat": ";".join(["nd"] * count),
        "InShape": shapes,
        "OutNum": "reserved",
        "ExpectedError": "NO_ERROR",
        **cells,
    }


def add_row(name="add", shape="16,64", params=None, **cells):
    return row(
        "Elewise", {"elewiseType": 8, **(params or {})}, f"{shape};{shape}", CaseName=name, **cells
    )


def write_rows(path, rows):
    lines = ["|".join(COLUMNS)]
    for number, cells in enumerate(rows, start=1):
        lines.append(
            "|".join({"CaseNum": str(number), **cells}.get(column, "") for column in COLUMNS)
        )
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def to_case(cells):
    return parse_row(cells, Source("rows.csv", "rows.csv"), 2, Path)


def run_row(cells, soc="Ascend910B", **settings):
    from farm.devices.cpu import Cpu
    from farm.execution.context import Context
    from farm.formats.running import run_case
    from farm.settings import Settings
    from farm.socs import Soc

    return run_case(to_case(cells), Context(Cpu(), Settings(**settings), Soc(soc)))
