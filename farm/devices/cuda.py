"""NVIDIA GPUs."""

import importlib.util
import os
import re
from pathlib import Path

from farm.devices.accelerator import Accelerator
from farm.devices.base import DEVICES, Card, Unusable
from farm.devices.tools import ask, integer, number
from farm.errors import FarmError
from farm.profilers.base import Session

_FIELDS = "index,uuid,temperature.gpu,utilization.gpu,memory.used,memory.total,driver_version,name"
_CPU_ONLY = "the installed torch is built without CUDA"


class Cuda(Accelerator):
    kind = "cuda"
    preference = 1
    resource = "GPU"
    visibility_variable = "CUDA_VISIBLE_DEVICES"
    collective_backend = "nccl"
    out_of_memory = re.compile(r"CUDA (error: )?out of memory|CUBLAS_STATUS_ALLOC_FAILED")
    device_error = re.compile(r"CUDA error|CUDA driver error|NCCL error")

    def __init__(self, index: int = 0) -> None:
        if not _torch_has_cuda():
            raise FarmError(_CPU_ONLY)
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # As nvidia-smi numbers them.
        super().__init__(index)
        self.soc = "cuda"

    @classmethod
    def discover(cls) -> list[Card]:
        try:
            cards = cls.listed()
        except FarmError as error:
            raise FarmError(f"no GPU: {error}") from error
        if not cards:
            raise FarmError(f"no GPU: nvidia-smi lists none{cls._restriction()}")
        if not _torch_has_cuda():
            raise Unusable(f"nvidia-smi lists {cards[0].name}, but {_CPU_ONLY}")
        return cards

    @classmethod
    def listed(cls) -> list[Card]:
        cards = _cards()
        value = os.environ.get(cls.visibility_variable)
        if value is None:
            return list(cards.values())
        visible = []
        for word in map(str.strip, value.split(",")):
            named = [
                card
                for uuid, card in cards.items()
                if word == str(card.id) or (word.startswith("GPU-") and uuid.startswith(word))
            ]
            if len(named) != 1:  # CUDA, too, ignores everything from here on.
                break
            visible += named
        return visible

    def start_profiler(self, scratch: Path, *, pipes: bool) -> Session:
        from farm.profilers.kineto import CudaSession

        return CudaSession(self.synchronize)

    def versions(self) -> dict[str, str]:
        import torch

        return super().versions() | {"cuda": str(torch.version.cuda)}


def _cards() -> dict[str, Card]:
    """Returns the cards by UUID."""
    processes = _query("--query-compute-apps", "gpu_uuid,pid")
    return {
        uuid: Card(
            id=card_id,
            name=name,
            temperature_c=number(temperature),
            load_percent=number(load),
            memory_used_mb=integer(used),
            memory_total_mb=integer(total),
            pids=tuple(pid for gpu, text in processes if gpu == uuid and (pid := integer(text))),
            driver=driver,
        )
        for index, uuid, temperature, load, used, total, driver, name in _query(
            "--query-gpu", _FIELDS
        )
        if (card_id := integer(index)) is not None
    }


def _query(option: str, fields: str) -> list[list[str]]:
    commas = fields.count(",")
    lines = ask("nvidia-smi", f"{option}={fields}", "--format=csv,noheader,nounits").splitlines()
    rows = ([cell.strip() for cell in line.split(",", commas)] for line in lines)
    return [row for row in rows if len(row) > commas]


def _torch_has_cuda() -> bool:
    """Answers without importing torch."""
    spec = importlib.util.find_spec("torch")
    origin = spec.origin if spec else None
    return origin is not None and (Path(origin).parent / "lib" / "libtorch_cuda.so").exists()


DEVICES.add(Cuda.kind, Cuda)
