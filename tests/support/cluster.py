"""A real Ray cluster of several nodes, on loopback. A child process owns it."""

import multiprocessing
import os
from contextlib import contextmanager
from unittest import mock

from farm.cluster.launcher import confined
from farm.process.reaper import MARK

_NODE = {"include_dashboard": False, "object_store_memory": 100 << 20}
_QUICK_DEATHS = {
    "enable_metrics_collection": False,
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 10_000,
    "health_check_failure_threshold": 3,
}


class LocalCluster:
    def __init__(self, pipe):
        self._pipe = pipe
        self.address, token, self._mark = pipe.recv()
        self.env = {
            "RAY_AUTH_TOKEN": token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps a driver that joins on loopback.
        }

    def add(self, name, env=None, **options):
        self._pipe.send((name, env or {}, options))
        self._pipe.recv()

    def owns(self, process):
        return process.environ().get(MARK, "").startswith(self._mark)

    def kill(self, name):
        self._pipe.send((name, {}, None))
        self._pipe.recv()


@contextmanager
def local_cluster():
    """Its head, named `head`, offers no device."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    owner = context.Process(target=_own, args=(theirs,))
    owner.start()
    theirs.close()
    try:
        yield LocalCluster(ours)
    finally:
        owner.kill()  # Its reaper ends the rest.
        owner.join()


def _own(pipe):
    with confined() as folder:
        from ray.cluster_utils import Cluster

        os.environ["RAY_TMPDIR"] = str(folder)
        cluster = Cluster()
        head = {"num_cpus": 0, "_system_config": _QUICK_DEATHS}
        nodes = {"head": cluster.add_node(node_name="head", **head, **_NODE)}
        pipe.send((cluster.address, os.environ["RAY_AUTH_TOKEN"], os.environ[MARK]))
        while True:
            name, env, options = pipe.recv()
            if options is None:
                nodes.pop(name).kill_all_processes(check_alive=False, wait=True)
            else:
                with mock.patch.dict(os.environ, env):
                    nodes[name] = cluster.add_node(node_name=name, **options, **_NODE)
            pipe.send(None)
