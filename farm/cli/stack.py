"""`farm stack`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option, store_option
from farm.monitoring.addresses import DEFAULT_PORT
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.monitoring.stack import Stack
    from farm.store.layout import Store

log = logging.getLogger(__name__)


@main.group()
def stack() -> None:
    """Run the dashboard, Prometheus, Alertmanager and Pushgateway, all on 127.0.0.1.

    \b
    Examples:
      farm stack up
      farm stack status
      farm stack down
    """


@stack.command()
@click.option(
    "--configs",
    type=click.Path(file_okay=False, path_type=Path),
    default="configs",
    show_default=True,
    help="The folder that holds prometheus/ and alertmanager/.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65532),
    default=DEFAULT_PORT,
    show_default=True,
    help="The dashboard's port; the other three take the next. 0 takes any that are free.",
)
@click.option("--webhook", metavar="URL", help="Also send every alert here, and its resolution.")
@store_option
@format_option
def up(configs: Path, port: int, webhook: str | None, store: "Store", output_format: str) -> None:
    """Start the four servers in the background, and return once they answer.

    \b
    Examples:
      farm stack up
      farm stack up --port 8000 --webhook https://chat.example.com/hooks/farm
    """
    from farm.monitoring.stack import Stack

    servers = Stack(store)
    servers.up(configs, port, webhook)
    _show(servers, output_format)


@stack.command()
@store_option
def down(store: "Store") -> None:
    """Stop the servers that `farm stack up` started. Their data stays.

    \b
    Examples:
      farm stack down
    """
    from farm.monitoring.stack import Stack

    stopped = ", ".join(server.name for server in Stack(store).down())
    log.info(f"Stopped {stopped}." if stopped else "The stack was not running.")


@stack.command()
@store_option
@format_option
def status(store: "Store", output_format: str) -> None:
    """List the servers. The exit status is 1 unless all of them run.

    \b
    Examples:
      farm stack status --format json
    """
    from farm.monitoring.stack import Stack

    if not _show(Stack(store), output_format):
        log.info("The stack is not up; `farm stack down` and `farm stack up` start it afresh.")
        raise click.exceptions.Exit(Exit.FOUND)


def _show(servers: "Stack", output_format: str) -> bool:
    """Returns whether all of them run."""
    records = [
        {
            "name": server.name,
            "url": server.url,
            "pid": server.pid,
            "running": server.process() is not None,
            "log": str(servers.log(server.name)),
        }
        for server in servers.servers()
    ]
    print_records(records, output_format, ["name", "url", "pid", "running", "log"])
    return bool(records) and all(record["running"] for record in records)
