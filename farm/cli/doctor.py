"""`farm doctor`."""

import json
from pathlib import Path

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option
from farm.reporting.terminal import print_records


@main.command()
@click.option("--card", type=int, metavar="ID", help="Which NPU to use.  [default: the first]")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=60,
    show_default=True,
    metavar="S",
    help="For one check.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="farm-doctor.json",
    show_default=True,
    help="The report to write.",
)
@format_option
def doctor(card: int | None, timeout: float, output: Path, output_format: str) -> None:
    """Check what the farm assumes of the NPU driver, torch_npu and ATB's library.

    A check that crashes or hangs fails, and the others still run. The exit status is 1 if one
    failed. Send the report to the maintainers.

    \b
    Examples:
      farm doctor
      farm doctor --card 3 -o node7.json
    """
    from farm.doctor.examination import examine
    from farm.doctor.report import report
    from farm.doctor.result import CheckStatus

    output.open("a").close()  # Fails now, and not after the checks.
    results = []
    for result in examine(card, timeout):
        click.echo(f"{result.check}: {result.verdict}", err=True)
        results.append(result)
    whole = report(results)
    output.write_text(json.dumps(whole, indent=1) + "\n")
    print_records(whole["checks"], output_format, ["check", "verdict", "assumption", "found"])
    click.echo(f"The report is in {output}", err=True)
    if any(result.verdict is CheckStatus.FAILED for result in results):
        raise click.exceptions.Exit(Exit.FOUND)
