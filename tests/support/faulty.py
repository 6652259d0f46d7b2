"""A plugin whose Elewise add misbehaves as the row's `fault` parameter says."""

import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

import torch

import farm

_state = {"spoiled": False}


def _hog():
    blocks = []
    while True:
        blocks.append(torch.ones(32 << 20))
        time.sleep(0.02)


def _segfault():
    print("last words", flush=True)
    ctypes.string_at(0)


def _fork():
    if not (child := os.fork()):
        exit(0)
    os.waitpid(child, 0)


def _fault_device():
    import torch_npu

    torch_npu.state.raise_fault()


_STOPPERS = {
    "segfault": _segfault,
    "abort": os.abort,
    "exit": lambda: os._exit(0),
    "sys_exit": lambda: exit(0),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(1e6),
    "hang_with_gil": lambda: ctypes.PyDLL(None).sleep(1_000_000),
    "allocation": lambda: torch.empty(1 << 60, dtype=torch.uint8),
    "hog": _hog,
    "device": _fault_device,
    "fork_and_hang": lambda: (_fork(), time.sleep(1e6)),
}


def _wait_at(turnstile):
    """See Turnstile in sweeps.py."""
    with (turnstile / "arrived").open("ab", buffering=0) as arrived:
        arrived.write(b".")
        number = arrived.tell()
    while (turnstile / "allowed").stat().st_size < number:
        time.sleep(0.01)


def _first_time(path):
    first = not Path(path).exists()
    Path(path).touch()
    return first


@farm.implementation("ElewiseOperation", provider="faulty")
def add(inputs, params):
    fault = params.get("fault")
    if ledger := params.get("ledger"):
        seen = os.environ.get(params.get("variable", ""), "")
        with Path(ledger).open("a") as file:
            print(params.get("tag"), os.getpid(), seen, file=file)
    if command := params.get("daemon"):
        subprocess.Popen(command, start_new_session=True)
    time.sleep(params.get("sleep", 0) * float(os.environ.get("FAULTY_SLOWDOWN", 1)))
    if turnstile := params.get("turnstile"):
        _wait_at(Path(turnstile))
    if fault in _STOPPERS:
        _STOPPERS[fault]()
    if fault == "fork":
        _fork()
    if fault == "card_breaks" and _first_time(params["marker"]):
        Path(params["marker"]).write_text(os.environ["ASCEND_RT_VISIBLE_DEVICES"])
        _fault_device()
    _state["spoiled"] |= fault == "spoil"

    total = inputs[0] + inputs[1]
    if (
        fault == "wrong"
        or (fault == "wrong_once" and _first_time(params["marker"]))
        or (fault == "victim" and _state["spoiled"])
    ):
        total.view(-1)[-1] += 7
    elif fault == "nan":
        total.view(-1)[0] = float("nan")
    elif fault == "broadcastable":
        total = total[:1]
    elif fault == "zeroes_inputs":
        total = inputs[0].zero_() + inputs[1].zero_()
    return [total]


@farm.implementation("AllReduceOperation", provider="faulty")
def all_reduce(inputs, params):
    fault = params.get("fault")
    if fault in _STOPPERS and params["rank"] == 1:
        _STOPPERS[fault]()
    total = inputs[0].float()
    if fault != "no_communication":
        torch.distributed.all_reduce(total)
    return [total.to(inputs[0].dtype)]
