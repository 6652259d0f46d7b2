"""Printing a verdict with its diagnosis, for `explain`, `replay` and `check`."""

import shutil
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from farm.analysis import error_map
from farm.cli.options import store_option, track_option
from farm.cli.selecting import F
from farm.files.atomic import write_text
from farm.reporting.terminal import cell_text, print_table

_LABEL, _WIDTH = 12, 100


def case_options(command: F) -> F:
    """Adds the options that name one stored result."""
    for option in (
        store_option,
        track_option,
        click.option("--soc", help="The SoC whose result is meant.  [default: the worst result]"),
        click.option("--run", metavar="RUN", help="[default: the last one that ran the case]"),
        click.argument("case"),
    ):
        command = option(command)
    return command


def _svg(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() != ".svg":
        raise click.BadParameter("the picture is an SVG file, so its name must end in .svg")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"{path.parent} is no folder")
    return path


picture_option = click.option(
    "-o",
    "--picture",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_svg,
    metavar="FILE.svg",
    help="Draw the map of the errors.",
)


def draw(explanation: Mapping[str, Any], picture: Path | None) -> None:
    if picture and explanation["error_map"]:
        write_text(picture, error_map.to_svg(explanation["error_map"]))
        click.echo(f"Drew {picture}", err=True)
    elif picture:
        click.echo("No picture: only values that were compared and failed have a map.", err=True)


def print_facts(facts: Mapping[str, object]) -> None:
    """Those that are None are left out."""
    room = max(min(_WIDTH, shutil.get_terminal_size((_WIDTH, 0)).columns) - _LABEL, 1)
    for label, value in facts.items():
        if value is not None:
            text = textwrap.wrap(
                cell_text(value), room, break_long_words=False, break_on_hyphens=False
            )
            click.echo(f"{label:<{_LABEL}}" + ("\n" + " " * _LABEL).join(text))


def print_diagnosis(explanation: Mapping[str, Any]) -> None:
    status, kind = explanation["status"], explanation["diagnosis_class"]
    colour = "green" if status == "passed" else "red"
    click.echo(f"{'Status':<{_LABEL}}{click.style(status, fg=colour, bold=True)}")
    print_facts(
        {
            "Reason": explanation["reason"],
            "Comparison": explanation["comparison"],
            "Error ratio": explanation["error_ratio"],
            "Diagnosis": kind and f"{explanation['diagnosis'] or 'no signature'} ({kind})",
            "Evidence": explanation["evidence"],
            "Cause": explanation["cause"],
            "Next step": explanation["next_step"],
        }
    )
    if explanation["worst_elements"]:
        print_table(explanation["worst_elements"], title="Worst elements")
    if explanation["error_map"]:
        click.secho("\nWhere the errors lie", bold=True)
        click.echo(error_map.to_text(explanation["error_map"]))


def print_log(log: str | None) -> None:
    if log:
        click.secho("\nWhat the case printed or raised", bold=True)
        click.echo(textwrap.indent(cell_text(log.rstrip()), "  "))
