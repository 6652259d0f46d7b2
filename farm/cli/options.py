"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from farm.store.layout import Store


def pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that is given as KEY=VALUE, any number of times."""
    parts = [value.partition("=") for value in values]
    if not all(key.strip() and sign for key, sign, _ in parts):
        raise click.BadParameter("expected KEY=VALUE")
    return {key.strip(): value for key, _, value in parts}


def _open_store(_context: click.Context, _parameter: click.Parameter, root: Path) -> "Store":
    from farm.store.layout import Store

    return Store(root)


store_option = click.option(
    "--results",
    "store",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    envvar="FARM_RESULTS",
    show_default=True,
    show_envvar=True,
    callback=_open_store,
    is_eager=True,  # The default of --track depends on it.
    help="The store's folder.",
)

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
    help="How to print.",
)


def _track(context: click.Context, _: click.Parameter, name: str | None) -> str:
    return name or context.params["store"].usual_track()


track_option = click.option(
    "--track",
    callback=_track,
    help="The line of history, such as nightly.  [default: the store's only track, or default]",
)

priority_option = click.option(
    "--priority",
    type=int,
    metavar="N",
    help="On a shared cluster, higher goes first.  [default: 0]",
)

comparison_outputs = click.option(
    "-o",
    "--output",
    "outputs",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Write a comment for a pull request (.md), JUnit (.xml), .json or .csv.",
)
