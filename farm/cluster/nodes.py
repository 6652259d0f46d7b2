"""The cluster's nodes: their names, devices and SoCs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.state import available_resources_per_node

from farm.cluster.launcher import SOC_LABEL
from farm.devices.base import DEVICES, Card
from farm.errors import FarmError
from farm.socs import Soc

_ACCELERATOR_LABEL = "ray.io/accelerator-type"
_INSPECTION_S = 60


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    """It is the same from night to night, since quarantine and history refer to it."""
    resources: Mapping[str, float]
    labels: Mapping[str, str]

    def capacity(self, kind: str) -> int:
        return int(self.resources.get(DEVICES[kind].resource, 0))

    def capacities(self) -> dict[str, int]:
        return {kind: self.capacity(kind) for kind in DEVICES.names()}

    @property
    def placement(self) -> dict[str, Any]:
        """Returns the options that put an actor or a task here, with no resource but those
        added.
        """
        return {"num_cpus": 0, "label_selector": {"ray.io/node-id": self.id}}

    def cards(self, kind: str) -> list[Card]:
        """Asks the node's own driver. Raises FarmError."""
        task = ray.remote(_discover).options(**self.placement).remote(kind)
        try:
            found: list[Card] | str = ray.get(task, timeout=_INSPECTION_S)
        except ray.exceptions.RayError as error:
            found = f"it does not answer ({type(error).__name__})"
        if isinstance(found, str):
            raise FarmError(f"node {self.name}: {found}")
        return found

    def soc(self, kind: str) -> Soc | None:
        """Returns the SoC whose rows its devices take, from its label or else its hardware."""
        if label := self.labels.get(SOC_LABEL):
            return Soc.named(label)
        if DEVICES[kind].resource != "NPU":
            return None
        if chip := self.labels.get(_ACCELERATOR_LABEL):
            return Soc.of_chip(chip)
        if soc := self.cards(kind)[0].soc:
            return soc
        raise FarmError(f"node {self.name}: its SoC is unknown; start it with --labels soc=...")


def live_nodes() -> list[Node]:
    """Nodes that share a name, as several on one host do, get the start of their id added."""
    alive = [node for node in ray.nodes() if node["Alive"]]
    names = [_name(node) for node in alive]
    counts = Counter(names)
    return [
        Node(
            node["NodeID"],
            name if counts[name] == 1 else f"{name}-{node['NodeID'][:6]}",
            node["Resources"],
            node["Labels"],
        )
        for node, name in zip(alive, names, strict=True)
    ]


def free_devices() -> dict[tuple[str, str], int]:
    """Counts the devices that Ray has granted to nobody, by a node's id and their kind."""
    return {
        (node_id, kind): int(resources.get(DEVICES[kind].resource, 0))
        for node_id, resources in available_resources_per_node().items()
        for kind in DEVICES.names()
    }


def best_kind_among(nodes: list[Node]) -> str:
    present = [kind for kind in DEVICES.names() if any(node.capacity(kind) for node in nodes)]
    if not present:
        raise FarmError("no node of the cluster offers an NPU, a GPU or a CPU")
    return max(present, key=lambda kind: DEVICES[kind].preference)


def _name(node: Mapping[str, Any]) -> str:
    named = node["NodeName"] != node["NodeManagerAddress"]
    return str(node["NodeName"] if named else node["NodeManagerHostname"])


def _discover(kind: str) -> list[Card] | str:
    try:
        return DEVICES[kind].discover()
    except FarmError as error:
        return str(error)
