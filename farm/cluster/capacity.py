"""The devices that the cluster has when a sweep starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from farm.cluster.nodes import best_kind_among, live_nodes
from farm.devices.base import DEVICES
from farm.errors import FarmError
from farm.socs import DEFAULT_SOC, Soc


@dataclass(frozen=True)
class Capacity:
    kind: str
    widest: dict[Soc | None, int]
    """The most devices that one node has of each SoC. Those under None take any SoC's rows."""

    def ranks(self, target: Soc) -> int:
        return max(self.widest.get(target, 0), self.widest.get(None, 0))

    def targets(self, asked: Sequence[Soc]) -> list[Soc]:
        """Returns the SoCs to sweep, which are all that the cluster has if none is asked for."""
        present = [soc for soc in Soc if soc in self.widest]
        if missing := [soc for soc in asked if not self.ranks(soc)]:
            raise FarmError(f"no node has an {missing[0]}; there is only {', '.join(present)}")
        return list(dict.fromkeys(asked)) or present or [DEFAULT_SOC]


def read_capacity(kind: str | None, workers: int | None) -> Capacity:
    nodes = live_nodes()
    kind = kind or best_kind_among(nodes)
    widest: dict[Soc | None, int] = {}
    for node in nodes:
        if count := min(node.capacity(kind), workers or node.capacity(kind)):
            soc = node.soc(kind)
            widest[soc] = max(widest.get(soc, 0), count)
    if not widest:
        raise FarmError(f"no node of the cluster offers the resource {DEVICES[kind].resource}")
    return Capacity(kind, widest)
