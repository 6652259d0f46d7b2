"""`farm info` and `farm device`."""

from __future__ import annotations

import re
import socket
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option
from farm.errors import FarmError
from farm.reporting.terminal import print_records, print_table

if TYPE_CHECKING:
    from farm.devices.base import Card
    from farm.store.layout import Store

_COLUMNS = ["device_id", "chip", "soc", "state", "health", "temperature_c", "load_percent"]
_COLUMNS += ["memory_used_mb", "memory_total_mb", "driver", "reason"]


@main.command()
@click.option("--device", "kind", metavar="npu|cuda|cpu", help="[default: the best present]")
@click.option("--address", metavar="HOST:PORT", help="Ask this Ray cluster, and not this host.")
@store_option
@format_option
def info(kind: str | None, address: str | None, store: Store, output_format: str) -> None:
    """Show the nodes and devices that a sweep would use, their health, and versions.

    \b
    Examples:
      farm info
      farm info --address head:6379 --format json
    """
    from farm import versions
    from farm.cluster.scheduler import device_id
    from farm.store.devices import withdrawn

    kind, cards = _cards(kind, address)
    software = versions.installed()
    records: dict[str, dict[str, Any]] = {}
    for node, card in cards:
        facts = {key: value for key, value in asdict(card).items() if key not in ("id", "name")}
        name = device_id(node, kind, card.id)
        records[name] = {
            "device_id": name,
            "node": node,
            "device": kind,
            "chip": card.name,
            **facts,
        }
        records[name] |= {"state": "ready", "reason": None, "versions": software}
    blank = dict.fromkeys(next(iter(records.values()), _COLUMNS))
    for entry in withdrawn(store):
        record = records.setdefault(entry.device_id, blank | {"device_id": entry.device_id})
        record |= {"state": entry.state, "reason": entry.reason}

    rows = list(records.values())
    if output_format != "table":
        return print_records(rows, output_format)
    print_table(rows, [name for name in _COLUMNS if any(row[name] is not None for row in rows)])
    return click.echo("\n" + ", ".join(f"{name} {version}" for name, version in software.items()))


def _cards(kind: str | None, address: str | None) -> tuple[str, list[tuple[str, Card]]]:
    from farm.cluster.launcher import joined
    from farm.devices.base import DEVICES, best_kind

    if not address:
        kind = kind or best_kind()
        return kind, [(socket.gethostname(), card) for card in DEVICES[kind].discover()]
    with joined(address):
        from farm.cluster.inventory import cluster_cards

        return cluster_cards(kind)


@main.group()
def device() -> None:
    """Take a device out of use, or put it back. `farm info` shows the ids.

    \b
    Examples:
      farm device drain node7:npu:3 --reason "fan replaced on Monday"
      farm device release node7:npu:3
    """


@device.command()
@click.argument("device_id", metavar="ID")
@click.option("--reason", default="drained by hand", help="Shown by `farm info`.")
@store_option
def drain(device_id: str, reason: str, store: Store) -> None:
    """Keep this store's sweeps off a device. One that is running finishes its shard there."""
    from farm.devices.base import DEVICES
    from farm.store.devices import Withdrawal, withdraw

    match = re.fullmatch(r".+:(\w+):\d+", device_id)
    if not match or not DEVICES.find(match[1]):
        raise FarmError(f"{device_id!r} is no device id; `farm info` shows them, as node7:npu:3")
    withdraw(store, Withdrawal(device_id=device_id, state="drained", reason=reason))
    click.echo(f"{device_id} is drained")


@device.command()
@click.argument("device_id", metavar="ID")
@store_option
def release(device_id: str, store: Store) -> None:
    """Put a drained or quarantined device back into use."""
    from farm.store import devices

    devices.release(store, device_id)
    click.echo(f"{device_id} is back in use")
