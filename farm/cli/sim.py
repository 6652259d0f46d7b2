"""`farm sim`: figures from the CA model's logs."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option
from farm.errors import FarmError
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.formats.simulator.logs.instructions import Unit

_log = logging.getLogger(__name__)

_folder = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
_unit = click.option("--unit", default="", help="Only units whose name holds this, as core0.vec.")


@main.group()
def sim() -> None:
    """Read the logs of CANN's cycle-accurate simulator. Folders are searched in depth.

    \b
    Examples:
      farm sim latency build/bin/camodel_log
      farm sim cycles build/
    """


@contextmanager
def _units(folder: Path, name: str) -> Iterator[list["Unit"]]:
    """Yields the units. Once they have been read, it says which lines were passed over."""
    from farm.formats.simulator.logs.instructions import COMPLETION_LOG, ISSUE_LOG, find_units

    units = [unit for unit in find_units(folder) if name in unit.name]
    if not units:
        raise FarmError(f"{folder}: no {name}*{ISSUE_LOG} or *{COMPLETION_LOG} that has any lines")
    try:
        yield units
    finally:
        for unit in units:
            for log in unit.logs:
                log.report()


@sim.command()
@_folder
@_unit
@click.option("--chip", help="Whose rows of the table apply.  [default: a5 or a2a3, by the lines]")
@click.option("--table", type=click.Path(path_type=Path), help="Other expected ranges.")
@format_option
def latency(
    folder: Path, unit: str, chip: str | None, table: Path | None, output_format: str
) -> None:
    """Give each mnemonic's cycles from issue to completion.

    The exit status is 1 if a median lies outside its range in configs/simulator_latency.csv.

    \b
    Examples:
      farm sim latency build/bin/camodel_log
      farm sim latency build/ --unit core0.veccore0 --format json
    """
    from farm.formats.simulator.expected import default_table, read_expected
    from farm.formats.simulator.logs.latency import measure
    from farm.registry import unknown

    expected = read_expected(table or default_table())
    if chip and chip.lower() not in expected:
        raise unknown("chip", chip, sorted(expected))
    with _units(folder, unit) as units:
        latencies = measure(units)
    chip = (chip or latencies.chip).lower()
    records = latencies.records(expected.get(chip, {}))
    if not records:
        raise FarmError(f"{folder}: no issue has a completion; are both logs from one run?")
    print_records(records, output_format)
    paired = sum(record["paired"] for record in records)
    checked = sum(record["in_range"] is not None for record in records)
    _log.info(
        "%d paired, %d lines unpaired. %d of %d mnemonics have an expected range on %s.",
        *(paired, latencies.unpaired, checked, len(records), chip),
    )
    if outside := [record["mnemonic"] for record in records if record["in_range"] is False]:
        _log.warning("outside the expected range: %s", ", ".join(outside))
        raise click.exceptions.Exit(Exit.FOUND)


@sim.command()
@_folder
@_unit
@format_option
def gaps(folder: Path, unit: str, output_format: str) -> None:
    """Give the cycles from a producer's issue to its consumer's, for each pair of mnemonics.

    It follows vector and predicate registers, and needs the ids of A5 logs.

    \b
    Examples:
      farm sim gaps build/bin/camodel_log
    """
    from farm.formats.simulator.logs.gaps import summarise

    with _units(folder, unit) as units:
        records = summarise(each.issues for each in units if each.issues)
    if not records:
        raise FarmError(f"{folder}: gaps need an A5 instr_popped_log.dump with vector instructions")
    print_records(records, output_format)


@sim.command()
@_folder
@_unit
@format_option
def cycles(folder: Path, unit: str, output_format: str) -> None:
    """Give each unit's total cycles.

    \b
    span           first issue to last completion; this is what a sweep stores
    task_span      the task's start to its last tick
    vector_window  the first vector function's issue to the last one's completion

    \b
    Examples:
      farm sim cycles build/bin/camodel_log --format json
    """
    from farm.formats.simulator.logs.cycles import totals

    with _units(folder, unit) as units:
        found = [totals(each) for each in units]
    if all(each.first_issue is None and each.last_completion is None for each in found):
        raise FarmError(f"{folder}: the logs hold no instructions")
    print_records([each.record() for each in found], output_format)


@sim.command()
@_folder
@click.argument("which", metavar="ID")
@_unit
@format_option
def show(folder: Path, which: str, unit: str, output_format: str) -> None:
    """Look up one instruction by its id, or by its PC if that starts with 0x.

    \b
    Examples:
      farm sim show build/bin/camodel_log 90
      farm sim show build/bin/camodel_log 0x10f86084
    """
    from farm.formats.simulator.logs.lookup import executions

    if not re.fullmatch(r"[0-9]{1,18}|0x[0-9a-fA-F]{1,16}", which):
        raise FarmError(f"{which!r} is neither an id, as 90, nor a PC, as 0x10f86084")
    field, value = ("pc", int(which, 16)) if which.startswith("0x") else ("id", int(which))
    with _units(folder, unit) as units:
        records = [
            record
            for each in units
            for record in executions(each, lambda line: getattr(line, field) == value)
        ]
    if not records:
        raise FarmError(f"{folder}: no instruction has the {field} {which}; only A5 logs have ids")
    print_records(records, output_format)


@sim.command()
@_folder
@_unit
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--from", "first", type=int, default=0, help="The first cycle.")
@click.option("--to", "last", type=int, help="The last cycle.")
def timeline(folder: Path, unit: str, output: Path, first: int, last: int | None) -> None:
    """Write a timeline for Perfetto, with one cycle drawn as a nanosecond.

    \b
    Examples:
      farm sim timeline build/bin/camodel_log -o trace.json --from 2600 --to 3300
    """
    from farm.formats.simulator.logs.latency import with_both_logs
    from farm.formats.simulator.logs.timeline import write_timeline

    with _units(folder, unit) as units:
        slices = write_timeline(with_both_logs(units, "a timeline"), output, first, last)
    _log.info("Wrote %d instructions to %s.", slices, output)
