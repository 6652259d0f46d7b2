"""`farm explain`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cli import diagnosis
from farm.cli.group import main
from farm.cli.options import format_option
from farm.reporting.terminal import print_json, print_records, print_table

if TYPE_CHECKING:
    from farm.store.layout import Store


@main.command()
@diagnosis.case_options
@diagnosis.picture_option
@format_option
def explain(
    case: str,
    run: str | None,
    soc: str | None,
    track: str,
    store: Store,
    picture: Path | None,
    output_format: str,
) -> None:
    """Show a case's verdict, its diagnosis, where its errors lie, its regressions and its history.

    CASE is a name, a row id, or the start of a case id.

    \b
    Examples:
      farm explain AddFloat16
      farm explain add.csv:7 --soc Ascend950 --run previous -o errors.svg
    """
    from farm.debugging import explanation, lookup

    found = explanation.explain(store, lookup.find(store, case, track, run, soc))
    if output_format == "json":
        print_json(found)
    elif output_format == "csv":
        print_records([found], "csv")
    else:
        _print(found)
    diagnosis.draw(found, picture)


def _print(found: dict[str, Any]) -> None:
    place = found["device_id"] or found["soc"]
    call = filter(None, (found["op"], found["params"], found["dtype"], found["shapes"]))
    diagnosis.print_facts(
        {
            "Case": f"{found['case_name']} ({found['row_id']}, id {found['case_id']})",
            "Call": " ".join(call),
            "Run": f"{found['run_id']}: {found['provider']} on {place}, for {found['target_soc']}",
            "Owners": " ".join(found["owners"] or ()) or None,
            "Known": found["known_failure"],
            "Flaky": "it failed, and passed when tried again" if found["flaky"] else None,
            "Latency us": found["latency_us"],
            "Files": " ".join(found["artifacts"]) or None,
        }
    )
    diagnosis.print_diagnosis(found)
    diagnosis.print_log(found["log"])
    if changes := found["regressions"]:
        rows = [each | {"suspects": "; ".join(each["suspects"])} for each in changes]
        columns = ["kind", "soc", "change", "started_at", "group", "suspects"]
        print_table(rows, columns, title="Open regressions")
    history = found["history"]
    filled = [name for name in history[0] if any(point[name] is not None for point in history)]
    print_table(history, filled, title="History")
