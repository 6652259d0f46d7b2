"""How the ranks of ATB's collectives find each other: by names that are global to the host.

HCCL's ranks share memory and a semaphore, named after the domain (ATB's
src/atb/runner/hccl_runner.cpp) and `ATB_SHARE_MEMORY_NAME_SUFFIX` (MKI's share_memory.cpp). Rank 0
of LCCL and LCOC listens on a port (ATB's src/kernels/lcal/src/tools/socket/lcal_sock_exchange.cpp).
The real names are needed only while a group starts. Here they are taken until the process ends,
and a killed rank always leaves its semaphore, so that a clash does not depend on timing.
"""

import os
import socket
from pathlib import Path

import torch.distributed as dist

from torch_npu.state import Process

_listeners = []


def meet(op):
    """Forms the group of a rank that was started with its peers' cards. Others compute alone."""
    in_gang = "ASCEND_RT_VISIBLE_DEVICES" in os.environ and 1 < op.rank_size <= len(Process.ids)
    if not in_gang or dist.is_initialized():
        return
    name = f"hcclShareMem{op.comm_domain}" if op.backend == "hccl" else f"lccl{_port(op)}"
    semaphore = f"/dev/shm/sem.{name}{os.environ.get('ATB_SHARE_MEMORY_NAME_SUFFIX', '')}"
    try:
        Path(f"{semaphore}.{op.rank}").touch(exist_ok=False)
    except FileExistsError:
        raise RuntimeError(f"another group has {semaphore}, or killed ranks left it") from None
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", f"file://{semaphore}", rank=op.rank, world_size=op.rank_size)


def _port(op):
    host, _, base = os.environ.get("LCAL_COMM_ID", "127.0.0.1:10067").partition(":")
    assert host == "127.0.0.1", "Multi-machine is not supported at the moment"
    port = (int(base) + int(op.comm_domain.partition(":")[0] or 0)) % 65536
    if op.rank == 0:
        _listeners.append(socket.create_server((host, port)))  # It sets SO_REUSEADDR, as LCCL does.
    return port
