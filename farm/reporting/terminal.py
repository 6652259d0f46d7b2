"""Printing records as a table, JSON or CSV."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import click

from farm.files.escaping import printable
from farm.reporting.records import dump_csv, to_json
from farm.versions import short

Records = Sequence[Mapping[str, Any]]

_PIPED_WIDTH = 240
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
    records: Records,
    columns: Sequence[str] | None = None,
    title: str | None = None,
    *,
    whole_hashes: bool = False,
) -> None:
    """Text wraps between words. Where that is not enough to fit, each record gets a block."""
    from farm.reporting import table_layout

    columns = list(columns or (records[0] if records else ()))
    shown = str if whole_hashes else short
    rows = [[shown(cell_text(record[column])) for column in columns] for record in records]
    is_seen = sys.stdout.isatty() or "COLUMNS" in os.environ
    width = shutil.get_terminal_size().columns if is_seen else _PIPED_WIDTH
    if title:
        click.secho("\n" + table_layout.wrapped(short(printable(title)), width), bold=True)
    if len(rows) > _PLAIN_ABOVE:
        click.echo("\n".join("\t".join(row) for row in [columns, *rows]))
        return
    numeric = [any(isinstance(each[name], int | float) for each in records) for name in columns]
    click.echo(table_layout.laid_out(list(map(printable, columns)), rows, numeric, width))


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, date):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return printable(str(value))
