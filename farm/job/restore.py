"""Cases built again from the store alone."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.cases.atb.case import AtbCase
from farm.cases.model import Case, Source
from farm.cases.ttk.case import TtkCase
from farm.custom import job as custom
from farm.errors import FarmError
from farm.simulator import job as simulator

_KINDS: tuple[type[Case], ...] = (AtbCase, TtkCase, *simulator.CASE_TYPES, *custom.CASE_TYPES)
_TYPES = {kind.format: kind for kind in _KINDS}


def restore_case(blob: Callable[[str], Path], record: Mapping[str, Any]) -> Case:
    """`blob` finds a stored file by its digest."""
    kind = _TYPES.get(record["case_format"])
    if kind is None or not record["definition"]:
        raise FarmError(f"{record['row_id']} was stored without what it takes to run it")
    digests = json.loads(record["files"] or "{}")
    line = record["source_line"]
    label, _, part = record["row_id"].partition(f":{line}#")
    source = Source(record["source_file"], label if part else label.removesuffix(f":{line}"))

    def locate(name: str) -> Path:
        if name in digests and blob(digests[name]).exists():
            return blob(digests[name])
        return Path(source.path).parent / name

    return replace(kind.restore(json.loads(record["definition"]), source, line, locate), part=part)
