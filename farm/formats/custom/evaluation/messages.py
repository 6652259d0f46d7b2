"""What the processes of an evaluation tell each other."""

import io
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from farm.devices.base import DEVICES, Device
from farm.errors import FarmError, describe
from farm.formats.custom.job import CustomOperatorJob
from farm.settings import TimingSettings

PROGRESS = "progress.txt"


@dataclass(frozen=True)
class EvaluationRequest:
    job: CustomOperatorJob
    device_kind: str
    device_index: int
    seed: int
    entry: int | None
    timing: TimingSettings
    threads: int
    rounds: tuple[tuple[str, list[Any]], ...] = ()
    """The name and the inputs of each round, for the candidate."""
    output_bytes: tuple[int, ...] = ()
    products: tuple[Path, ...] = ()


def announce(activity: str) -> None:
    """Says what this process is at, in case that ends it."""
    _progress_file().write_text(activity)


@cache
def _progress_file() -> Path:
    """It is found at the first announcement, because the operator's code may change folders."""
    return Path.cwd() / PROGRESS


def serve(
    work: Callable[[EvaluationRequest, Device], dict[str, Any]], request: EvaluationRequest
) -> bytes:
    """Runs in a child. Returns the answer as `torch.save` writes it, for a safe `torch.load`."""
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
    saved = io.BytesIO()
    torch.save(answer, saved)
    return saved.getvalue()
