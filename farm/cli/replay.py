"""`farm replay`."""

from __future__ import annotations

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli import diagnosis
from farm.cli.group import Exit, main
from farm.cli.options import format_option
from farm.cli.selecting import comma_separated
from farm.errors import FarmError
from farm.files.atomic import write_text
from farm.files.escaping import file_name
from farm.outcome import NOT_RUN, Status
from farm.reporting.terminal import print_records, print_table

if TYPE_CHECKING:
    from farm.debugging.lookup import Stored
    from farm.debugging.replay import Replay
    from farm.outcome import Outcome
    from farm.store.layout import Store

Step = dict[str, Any]

_FILE = click.Path(dir_okay=False, path_type=Path)
_COLUMNS = ("step", "provider", "shapes", "status", "error_ratio", "diagnosis", "cured", "note")


@main.command()
@diagnosis.case_options
@click.option("--shrink", is_flag=True, help="Write the smallest row that fails the same way.")
@click.option("-o", "--output", type=_FILE, metavar="FILE.csv", help="Where --shrink writes it.")
@click.option("--probe", is_flag=True, help="Try float32, an aligned shape, ones, and once more.")
@click.option(
    "--provider",
    "providers",
    multiple=True,
    callback=comma_separated,
    help="Each of these, in place of the run's own.",
)
@click.option("--plugin", "plugins", type=_FILE, multiple=True, help="Loaded after the run's own.")
@click.option("--in-process", is_flag=True, help="For a debugger. A crash ends the command.")
@click.option("--device", metavar="npu|cuda|cpu", help="[default: the run's]")
@click.option("--timeout", type=float, metavar="S", help="For each try.  [default: the run's]")
@format_option
def replay(
    case: str,
    run: str | None,
    soc: str | None,
    track: str,
    store: Store,
    shrink: bool,
    output: Path | None,
    probe: bool,
    providers: list[str],
    timeout: float | None,
    output_format: str,
    **how: Any,
) -> None:
    """Run a stored case again, on the same bits. Nothing is added to the store.

    CASE is a name, a row id, or the start of a case id. The exit status is 1 if it does not pass.

    \b
    Examples:
      farm replay AddFloat16
      farm replay AddFloat16 --shrink --probe
      farm replay AddFloat16 --plugin fixed.py --provider mine,torch
      python -m pdb -m farm replay AddFloat16 --in-process
    """
    from farm.debugging import lookup

    if output and not (shrink and output.parent.is_dir()):
        raise FarmError("-o names a file in an existing folder, and goes with --shrink")
    stored = lookup.find(store, case, track, run, soc)

    from farm.debugging.replay import replaying, slip_ratio_of

    overrides: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
    if providers:
        overrides["provider"] = providers[0]
    steps = []
    slip = slip_ratio_of(store, stored) if shrink or probe else None
    with (
        redirect_stdout(sys.stdout if output_format == "table" else sys.stderr),
        replaying(store, stored, overrides=overrides, slip_ratio=slip, **how) as first,
    ):
        replays = [(each, each.run()) for each in map(first.on, providers or [stored.run.provider])]
        for each, outcome in replays:
            steps.append(_step("replay", each, outcome, _against_stored(each, outcome, stored)))
        failing = next((pair for pair in replays if first.shows_fault(pair[1])), None)
        if output_format == "table":
            _print_first(failing[1] if failing else replays[0][1])
        if failing and (probe or shrink) and failing[1].judged_by == "rules":
            raise FarmError("the rules refuse the row, so no operator ran to be shrunk or probed")
        if failing and failing[1].status is Status.PASSED:
            text = "The case passes, but its error has risen. An error ratio above"
            click.echo(f"{text} {slip:.3g} counts as the fault.", err=True)
        if failing and probe:
            steps += _probed(*failing)
        if failing and shrink:
            steps.append(_shrunk(*failing, output))
    if output_format == "table":
        table = [step | {"cured": {True: "yes", False: "no"}.get(step["cured"])} for step in steps]
        print_table(table, [c for c in _COLUMNS if probe or c != "cured"], title="Tries")
    else:
        print_records(steps, output_format)
    if (shrink or probe) and not failing:
        text = "The case does not fail and shows no risen error"
        click.echo(f"{text}, so there is nothing to shrink or probe.", err=True)
    statuses = {outcome.status for _, outcome in replays} - NOT_RUN
    sys.exit(
        Exit.FOUND if statuses - {Status.PASSED} else Exit.GOOD if statuses else Exit.INCOMPLETE
    )


def _step(name: str, replay: Replay, outcome: Outcome | None, note: str) -> Step:
    accuracy = outcome and outcome.accuracy
    return {
        "step": name,
        "provider": replay.case.provider or replay.settings.provider,
        "case_id": replay.case.case_id,
        "shapes": ";".join(",".join(map(str, shape)) for shape in replay.case.shapes),
        "status": outcome and outcome.status.value,
        "reason": outcome and outcome.reason,
        "error_ratio": accuracy and accuracy.error_ratio,
        "diagnosis": accuracy and accuracy.diagnosis,
        "output_hash": accuracy and accuracy.output_hash,
        "latency_us": outcome and outcome.timing and outcome.timing.latency_us,
        "cured": None,
        "file": None,
        "note": note,
    }


def _against_stored(replay: Replay, outcome: Outcome, stored: Stored) -> str:
    record = stored.record
    if replay.settings.provider != stored.run.provider:
        return "" if outcome.accuracy else outcome.reason or ""
    if outcome.status != record["status"]:
        return f"it was {record['status']} in {stored.run.run_id}"
    if not (outcome.accuracy and outcome.accuracy.output_hash):
        return f"as in {stored.run.run_id}"
    same = outcome.accuracy.output_hash == record["output_hash"]
    return f"{'the same wrong bits as' if same else 'other wrong bits than'} in {stored.run.run_id}"


def _print_first(outcome: Outcome) -> None:
    from farm.debugging.explanation import of_outcome

    diagnosis.print_diagnosis(of_outcome(outcome))
    diagnosis.print_log(outcome.log)


def _probed(replay: Replay, failure: Outcome) -> list[Step]:
    from farm.debugging.probing import probe

    return [
        _step(each.name, replay.variant(each.case or replay.case), each.outcome, each.note)
        | {"cured": each.cured}
        for each in probe(replay, failure)
    ]


def _shrunk(replay: Replay, failure: Outcome, output: Path | None) -> Step:
    from farm.debugging.rows import row_of
    from farm.debugging.shrinking import shrink

    shrunk = shrink(replay, failure)
    name = f"{file_name(replay.case.name)}_shrunk"
    row = row_of(shrunk.case, replay.soc)
    output = output or Path(f"{name}_{shrunk.case.case_id[:8]}{row.suffix}")
    write_text(output, row.as_file(name))
    command = shlex.join(["farm", "run", str(output), *replay.flags()])
    click.echo(f"Wrote {output}. To run it:\n  {command}", err=True)
    note = f"{replay.case.elements:,} to {shrunk.case.elements:,} elements in {shrunk.tries} tries"
    note += "" if shrunk.finished else ", when time ran out"
    return _step("shrunk", replay.variant(shrunk.case), shrunk.outcome, note) | {
        "file": str(output)
    }
