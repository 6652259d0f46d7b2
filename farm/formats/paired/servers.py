"""The fork servers of one executor. They outlast a batch, so that torch is imported rarely."""

from collections.abc import Mapping, Sequence

from farm.process.environment import BUILD_VARIABLE
from farm.process.worker import Worker

_PRELOAD = ["farm.formats.paired.child"]
_KEPT = 3

_servers: list[tuple[dict[str, str], Worker]] = []
"""The one that was used last comes last."""


def servers_for(environments: Sequence[Mapping[str, str]]) -> list[Worker]:
    """Returns a server for each environment, and none of them twice.

    Builds that differ only in $FARM_BUILD share servers, since a child sets that for itself. Any
    other variable may be read as a process starts, as LD_LIBRARY_PATH is.
    """
    taken = []
    for environment in environments:
        wanted = {name: value for name, value in environment.items() if name != BUILD_VARIABLE}
        if found := next((each for each in reversed(_servers) if each[0] == wanted), None):
            _servers.remove(found)
        taken.append(found or (wanted, Worker(_PRELOAD, wanted)))
    _servers.extend(taken)
    while len(_servers) > max(_KEPT, len(taken)):
        _servers.pop(0)[1].close()
    return [server for _, server in taken]
