"""`farm metrics`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.store.layout import Store

log = logging.getLogger(__name__)


@main.command()
@click.option(
    "--textfile",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, for node_exporter's textfile collector.",
)
@click.option("--push", "gateway", metavar="URL", help="Send to this Pushgateway.")
@click.option(
    "--job", default="farm", show_default=True, help="The group that a push replaces. One a store."
)
@store_option
@format_option
def metrics(
    textfile: Path | None, gateway: str | None, job: str, store: "Store", output_format: str
) -> None:
    """Print every track's metrics as Prometheus reads them, or write or push them.

    \b
    Examples:
      farm metrics
      farm metrics --textfile /var/lib/prometheus/node-exporter/farm.prom
      farm metrics --push http://127.0.0.1:9753
    """
    from prometheus_client import generate_latest

    from farm.monitoring import publishing
    from farm.monitoring.metrics import read_metrics

    if not store.count_records():
        log.warning("%s holds no runs; fill it with `farm run` or `farm import`", store.root)
    readings = read_metrics(store)
    if textfile:
        publishing.write_textfile(readings, textfile)
    if gateway is not None:
        publishing.push(readings, gateway, job)
    if textfile or gateway:
        return
    if output_format == "table":
        click.echo(generate_latest(readings), nl=False)
    else:
        samples = (sample for family in readings.collect() for sample in family.samples)
        records = [{"name": s.name, "labels": s.labels, "value": s.value} for s in samples]
        print_records(records, output_format)
