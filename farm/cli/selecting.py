"""The options with which `run` and `list` choose rows."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_SELECT = ("names", "ops", "exclude_ops", "kind", "rows", "test_type", "level", "model", "ranks")


def comma_separated(
    _context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]
) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _names(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[str]:
    """A name may itself hold a comma."""
    return list(dict.fromkeys([*values, *comma_separated(context, parameter, values)]))


_OPTIONS = [
    click.option(
        "-t",
        "--name",
        "names",
        multiple=True,
        callback=_names,
        metavar="NAME",
        help="Case names, patterns with *, or ids.",
    ),
    click.option(
        "--op",
        "ops",
        multiple=True,
        callback=comma_separated,
        metavar="OP",
        help="Only these operators.",
    ),
    click.option(
        "--exclude-op",
        "exclude_ops",
        multiple=True,
        callback=comma_separated,
        metavar="OP",
        help="Not these operators.",
    ),
    click.option("--kind", type=click.Choice(["func", "perf"]), help="Only this kind of row."),
    click.option(
        "--soc",
        multiple=True,
        callback=comma_separated,
        metavar="SOC",
        help="Whose rows and rules apply, such as Ascend910B,Ascend950.",
    ),
    click.option("--rows", metavar="A:B", help="Positions within each file, from 1."),
    click.option(
        "--test-type",
        type=click.Choice(["Function", "Performance", "Generalization"]),
        help="By ATB's TestType.",
    ),
    click.option("--level", help="By ATB's TestLevel."),
    click.option("--model", help="By ATB's FromModel."),
    click.option(
        "--ranks", type=int, metavar="N", help="Of the multi-card rows, only those of N ranks."
    ),
    click.option(
        "--ignore-tensor-files", is_flag=True, help="Generate inputs even where rows name files."
    ),
    click.option("--perf", is_flag=True, help="Treat TTK's and ATK's cases as perf cases."),
    click.option("--atk-executors", is_flag=True, help="Use the Python files beside ATK's cases."),
]


def selection_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def job_fields(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as the fields of a job."""
    given = {
        name: value
        for name, value in options.items()
        if value is not None and value is not False and value not in ([], (), {})
    }
    select = {name: given.pop(name) for name in _SELECT if name in given}
    return {**given, "select": select}
