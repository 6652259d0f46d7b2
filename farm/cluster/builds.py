"""Keeping a sweep to one build for each SoC, so that no difference between nodes hides in it."""

from farm.cluster.executor import Identity
from farm.cluster.scheduler import Slot
from farm.errors import FarmError
from farm.socs import Soc


class Builds:
    def __init__(self, kind: str, by_node: dict[str, dict[str, str]], *, allow_mixed: bool) -> None:
        self.by_node = by_node
        self._kind = kind
        self._allow_mixed = allow_mixed
        self._first: dict[Soc, tuple[str, dict[str, str]]] = {}

    def admit(self, slot: Slot, target: Soc, identity: Identity) -> None:
        if slot.kind != self._kind:  # It only builds and simulates.
            return
        if identity.soc not in (slot.kind, target):
            raise FarmError(f"it is labelled {target}, but its chip is an {identity.chip}")
        # A resumed run knows the build that an Ascend node had when it began.
        own = self.by_node.get(slot.node) if identity.soc == target else None
        node, build = self._first.setdefault(target, (slot.node, own or identity.build))
        if build != identity.build and not self._allow_mixed:
            differences = ", ".join(
                f"{key} {identity.build.get(key)} against {build.get(key)}"
                for key in sorted(build.keys() | identity.build.keys())
                if build.get(key) != identity.build.get(key)
            )
            other = "it had earlier in this sweep" if node == slot.node else f"node {node}"
            raise FarmError(
                f"it has another {target} build than {other}: {differences}; "
                "the job setting allow_mixed_builds accepts this"
            )
        self.by_node[slot.node] = identity.build
