"""Starting Ray for one sweep, or joining a cluster. Ray reads some settings as it is imported,
so enter one of these before importing any module that imports it."""

import logging
import os
import secrets
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import farm
from farm.devices.base import DEVICES
from farm.errors import FarmError, describe
from farm.process.reaper import MARK, Reaper, clean_up

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "SPT_NOENV": "1",  # Setting a process's title would otherwise overwrite its mark.
}
_OWN_NODES = _ALWAYS | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this binds Ray to 127.0.0.1.
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # At Ray's default of 15, any other process disturbs a timing.
}

SOC_LABEL = "soc"

_MOST_SLOTS = 8
"""CPU slots unless more are asked for. Each costs a process with torch in it."""
_UNWANTED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
"""A head's API server asks cloud metadata addresses even with usage statistics and the dashboard
off, and Ray has no setting that leaves it out. The monitors only make the start slower."""
_LONGEST_TEMP_PATH = 24
"""Ray keeps Unix sockets below its folder, and their paths end at 107 bytes."""


@contextmanager
def embedded(kind: str, workers: int | None) -> Iterator[None]:
    """Starts a one-node Ray with this host's devices.

    It listens on loopback and contacts nothing.
    """
    resources, labels = _offer_devices(kind, workers)
    with (
        confined() as folder,
        _connected(
            address="local",
            num_cpus=resources.pop("CPU"),
            num_gpus=resources.pop("GPU", 0),
            resources=resources,
            labels=labels,
            include_dashboard=False,
            object_store_memory=256 << 20,
            _temp_dir=str(folder),
            _system_config={"enable_metrics_collection": False},
        ),
    ):
        yield


def _offer_devices(kind: str, workers: int | None) -> tuple[dict[str, float], dict[str, str]]:
    """Returns the node's resources and labels. Ray hands out the ids in the visibility variable."""
    device = DEVICES[kind]
    cards = device.discover()
    resources: dict[str, float] = {"CPU": workers or min(len(os.sched_getaffinity(0)), _MOST_SLOTS)}
    if device.visibility_variable:
        os.environ[device.visibility_variable] = ",".join(str(card.id) for card in cards)
        resources[device.resource] = len(cards)
    return resources, {SOC_LABEL: cards[0].soc.value} if cards[0].soc else {}


@contextmanager
def confined() -> Iterator[Path]:
    """Keeps any Ray started in the block on loopback, and ends it with the block or the process.

    Yields a folder for its files.
    """
    parent = tempfile.gettempdir()
    parent = parent if len(parent) <= _LONGEST_TEMP_PATH else "/tmp"
    folder, mark = Path(tempfile.mkdtemp(prefix="farm-", dir=parent)), secrets.token_hex(8)
    reaper = Reaper(mark, folder)
    os.environ.update(_OWN_NODES, RAY_AUTH_TOKEN=secrets.token_hex(32), **{MARK: mark})
    try:
        from ray._private import node, ray_constants

        if ray_constants.ENABLE_RAY_CLUSTER:
            raise FarmError("Ray was imported before the farm could confine it to loopback")
        if not all(hasattr(node.Node, name) for name in _UNWANTED_SERVICES):
            raise FarmError("this version of Ray cannot be kept on loopback; reinstall npu-farm")
        with mock.patch.multiple(node.Node, **dict.fromkeys(_UNWANTED_SERVICES, mock.DEFAULT)):
            yield folder
    finally:
        clean_up(mark, folder)
        reaper.dismiss()


@contextmanager
def joined(address: str) -> Iterator[None]:
    """The farm's own code travels to the nodes, so that all run the driver's version."""
    if address != "auto":
        _check_reachable(address)
    os.environ.update(_ALWAYS)
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    with _connected(address=address, runtime_env={"py_modules": list(farm.__path__)}):
        yield


@contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    import ray

    from farm.cluster.head_watch import watching

    # Whatever its settings, Ray prints each death of an actor, and on stdout.
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, **options)
        except ray.exceptions.AuthenticationError as error:
            raise FarmError(
                f"the Ray cluster at {address} refused the authentication token, or none was "
                "given; set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to the cluster's"
            ) from error
        except Exception as error:
            action = "start Ray" if address == "local" else f"join the Ray cluster at {address}"
            raise FarmError(f"cannot {action}: {describe(error)}") from error
        try:
            with watching():
                yield
        finally:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdigit() or int(port) > 65535:
        raise FarmError(f"--address takes the head's HOST:PORT, or auto; not {address!r}")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=3) as connection:
            connection.sendall(_HTTP2_GREETING)
            speaks_grpc = connection.recv(9, socket.MSG_WAITALL)[3:4] == b"\4"
    except OSError as error:
        raise FarmError(
            f"the address {address} is unreachable: {error.strerror or error}"
        ) from error
    if not speaks_grpc:
        raise FarmError(f"the address {address} answers, but is not a Ray head's port")


_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
"""The preface and an empty SETTINGS frame (type 4), which a gRPC server answers with its own."""
