"""What the processes of an evaluation tell each other, through files."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from farm.custom.job import CustomOperatorJob
from farm.devices.base import DEVICES, Device
from farm.errors import FarmError, describe
from farm.settings import TimingSettings

REQUEST, ANSWER, PROGRESS = "request.pickle", "answer.pt", "progress.txt"

_FOLDER = Path.cwd()
"""In a child, where those files are. The operator's code may change folders later."""


@dataclass(frozen=True)
class Request:
    job: CustomOperatorJob
    device_kind: str
    device_index: int
    seed: int
    entry: int | None
    timing: TimingSettings
    threads: int
    rounds: tuple[tuple[str, list[Any]], ...] = ()
    """For the candidate: what each round is called, and its inputs."""
    output_bytes: tuple[int, ...] = ()
    products: tuple[Path, ...] = ()


def announce(activity: str) -> None:
    """Says what this process is at, in case that ends it."""
    _FOLDER.joinpath(PROGRESS).write_text(activity)


def serve(work: Callable[[Request, Device], dict[str, Any]]) -> None:
    """The whole life of a child. Its answer holds only tensors and plain values."""
    request: Request = pickle.loads((_FOLDER / REQUEST).read_bytes())
    (_FOLDER / REQUEST).unlink()
    torch.set_num_threads(request.threads)
    torch.set_grad_enabled(False)
    device = DEVICES[request.device_kind](request.device_index)
    try:
        answer = work(request, device)
    except Exception as error:
        traceback.print_exc()
        fault = device.classify(error)
        problem = str(error) if isinstance(error, FarmError) else describe(error)
        answer = {"problem": problem, "fault": fault and fault.value}
    torch.save(answer, _FOLDER / ANSWER)
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(0)  # Without waiting for threads that the operator's code may have left.
