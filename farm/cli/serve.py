"""`farm serve`."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import store_option
from farm.monitoring.addresses import DEFAULT_PORT, LOOPBACK

if TYPE_CHECKING:
    from farm.store.layout import Store

log = logging.getLogger(__name__)


@main.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="0 takes any that is free.",
)
@click.option(
    "--host",
    default=LOOPBACK,
    show_default=True,
    help="The address to listen on. There is no login: whoever reaches it reads every result.",
)
@store_option
def serve(port: int, host: str, store: "Store") -> None:
    """Serve the dashboard at / and the metrics at /metrics, until interrupted.

    \b
    Examples:
      farm serve
      farm serve --port 8000 --results /data/farm
    """
    from farm.monitoring.server import Server

    with Server(store, host or LOOPBACK, port) as server, suppress(KeyboardInterrupt):
        log.info("Dashboard at %s/ and metrics at %s/metrics", server.url, server.url)
        server.serve_forever()
