"""Cases built again from the store alone."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.cases.model import Case, Source
from farm.errors import FarmError
from farm.formats.base import FORMATS


def restore_case(blob: Callable[[str], Path], record: Mapping[str, Any]) -> Case:
    """`blob` finds a stored file by its digest."""
    kind = FORMATS.find(record["case_format"] or "")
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
