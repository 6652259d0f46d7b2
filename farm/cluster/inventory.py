"""The devices of a joined cluster, as their own nodes report them."""

import logging
from dataclasses import replace

from farm.cluster.nodes import best_kind_among, live_nodes
from farm.cluster.scheduler import HOST
from farm.devices.base import Card
from farm.errors import FarmError

log = logging.getLogger(__name__)


def cluster_cards(kind: str | None) -> tuple[str, list[tuple[str, Card]]]:
    """Returns the kind of device, and each card with its node's name."""
    nodes = live_nodes()
    kind = kind or best_kind_among(nodes)
    cards = []
    for node in nodes:
        try:
            if count := node.capacity(kind):
                found, soc = node.cards(kind), node.soc(kind)
                if kind == HOST:  # A node may offer more or fewer slots than it has cores.
                    found = [replace(found[0], id=slot) for slot in range(count)]
                cards += [(node.name, replace(card, soc=card.soc or soc)) for card in found]
        except FarmError as error:
            log.warning("%s", error)
    return kind, cards
