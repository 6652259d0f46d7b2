"""Printing records as a table, JSON or CSV."""

import sys
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import click

from farm.files.escaping import printable
from farm.reporting.records import dump_csv, to_json

Records = Sequence[Mapping[str, Any]]

_PLAIN_ABOVE = 2000
"""Rich would take many seconds to lay out more rows than this."""


def print_records(
    records: Records, output_format: str, columns: Sequence[str] | None = None
) -> None:
    """`columns` narrows the table. JSON and CSV have every field."""
    if output_format == "json":
        print_json(records)
    elif output_format == "csv":
        dump_csv(records, list(records[0] if records else columns or ()), sys.stdout)
    else:
        print_table(records, columns)


def print_json(value: Any) -> None:
    click.echo(to_json(value, indent=1))


def print_table(
    records: Records, columns: Sequence[str] | None = None, title: str | None = None
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    columns = list(columns or (records[0] if records else ()))
    rows = [[cell_text(record[column]) for column in columns] for record in records]
    if title:
        click.secho(f"\n{printable(title)}", bold=True)
    if len(rows) > _PLAIN_ABOVE:
        click.echo("\n".join("\t".join(row) for row in [columns, *rows]))
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        numeric = any(isinstance(record[column], int | float) for record in records)
        table.add_column(
            Text(printable(column)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else 240)
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, date):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return printable(str(value))
