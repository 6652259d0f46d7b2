"""The result files of ATB's runner, for the scripts that read them."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from farm.analysis.report import Report
from farm.cases.model import InvalidCase
from farm.errors import FarmError
from farm.files import atomic
from farm.files.escaping import for_spreadsheet, printable
from farm.formats.atb.case import COLUMNS, AtbCase
from farm.outcome import NOT_RUN, Status
from farm.reporting.results import results
from farm.store.details import Details
from farm.store.schema import Record

_TIMES = {"setup": "SetupTime(us)", "execute": "ExecuteTime(us)", "sync": "SyncTime(us)"}
_HEADER = (
    *COLUMNS,
    *("ActualError", "Result", "CasePassed", *_TIMES.values(), "TotalTime(us)"),
    *("Error0.1‰", "Error0.5‰", "Error1‰", "Error4‰", "Error5‰", "Error+/-1"),
    *("PrecisionPercent", "EBPercent"),
)


def write(report: Report, folder: Path) -> None:
    """Writes one file for each case file, below a folder for each SoC if there were several."""
    files: defaultdict[tuple[str, PurePath], list[dict[str, str]]] = defaultdict(list)
    for result in results(report, "case_format", "definition", "details"):
        cells = json.loads(result["definition"] or "{}")
        is_atb = result["case_format"] in (AtbCase.format, InvalidCase.format) and "OpName" in cells
        if is_atb and result["status"] != Status.SKIPPED:
            label = PurePath(result["row_id"].rpartition(":")[0])
            files[result["target_soc"], label].append(cells | _verdict(result, cells))

    several_socs = len({soc for soc, _ in files}) > 1
    namesakes = Counter((soc, label.with_suffix("")) for soc, label in files)
    for (soc, label), rows in files.items():
        stem = label.stem if namesakes[soc, label.with_suffix("")] == 1 else label.name
        path = folder / (soc * several_socs) / label.parent / f"{stem}_csvopstest_result.csv"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            atomic.write_text(path, _table(rows))
        except OSError as error:
            raise FarmError(f"{path}: cannot write: {error.strerror}") from error


def _verdict(result: Record, cells: dict[str, str]) -> dict[str, str]:
    status, ending = result["status"], result["actual_error"]
    passed = status == Status.PASSED
    # As there, `Result` says whether every stage ran, and other text replaces a clean status.
    ran_through = ending == "NO_ERROR"
    stopped = ending and not ran_through
    verdict = {
        "ActualError": ending if passed or stopped else f"{status}: {result['reason']}",
        "Result": f"succ:{ran_through:d} fail:{not ran_through and status not in NOT_RUN:d}",
        "CasePassed": "Yes" if passed else "No",
    }
    parts = Details.of(result["details"]).host_times_us
    verdict |= {_TIMES[part]: str(int(time)) for part, time in parts.items()}
    if total := result["host_total_us"] or result["latency_us"]:
        verdict["TotalTime(us)"] = str(round(total, 3))
    if result["elements"]:
        # Rounded down, and short of 100 for a failure, which scripts tell by that.
        share = math.floor(10000 * (1 - result["bad_elements"] / result["elements"])) / 100
        if not passed and result["error_ratio"] > 1:
            share = min(share, 99.99)
        verdict["PrecisionPercent"] = ";".join([f"{share}%"] * _compared(cells))
    return verdict


def _compared(cells: dict[str, str]) -> int:
    """Returns how many tensors are compared, as far as the row says."""
    count = cells.get("InNum" if cells.get("OutNum") == "0" else "OutNum", "")
    return min(int(count), 1024) if count.isdecimal() else 1


def _table(rows: Sequence[dict[str, str]]) -> str:
    lines = [
        _HEADER,
        *([_cell(column, row.get(column) or "") for column in _HEADER] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("|".join(map(str.ljust, line, widths)) + "\n" for line in lines)


def _cell(column: str, text: str) -> str:
    """The format has no quoting. A range such as `-5,5` must stay as scripts know it."""
    text = " ".join(printable(text).replace("|", "¦").split())
    is_range = column == "DataGenRange" and not text.lower().strip("0123456789,;.+-einfa ")
    return text if is_range else str(for_spreadsheet(text))
