"""`farm explain`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cli import findings
from farm.cli.group import main
from farm.cli.options import format_option
from farm.cli.output import print_json, print_records, print_table

if TYPE_CHECKING:
    from farm.store.layout import Store


@main.command()
@findings.case_options
@findings.picture_option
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
    """Show a case's verdict, its diagnosis, where its errors lie, and its history.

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
    findings.draw(found, picture)


def _print(found: dict[str, Any]) -> None:
    place = found["device_id"] or found["soc"]
    call = filter(None, (found["op"], found["params"], found["dtype"], found["shapes"]))
    findings.print_facts(
        {
            "Case": f"{found['case_name']} ({found['row_id']}, id {found['case_id']})",
            "Call": " ".join(call),
            "Run": f"{found['run_id']}: {found['provider']} on {place}, for {found['target_soc']}",
            "Known": found["known_failure"],
            "Flaky": "it failed, and passed when tried again" if found["flaky"] else None,
            "Latency us": found["latency_us"],
            "Files": " ".join(found["artifacts"]) or None,
        }
    )
    findings.print_finding(found)
    findings.print_log(found["log"])
    history = found["history"]
    filled = [name for name in history[0] if any(point[name] is not None for point in history)]
    print_table(history, filled, title="History")
