"""Ascend NPUs, through torch_npu."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from farm.cases.specs import MemoryFormat
from farm.devices import npu_smi
from farm.devices.accelerator import Accelerator
from farm.devices.base import DEVICES, Card, Unusable
from farm.devices.overhear import overheard
from farm.devices.tools import ask, integer
from farm.errors import FarmError, Unsupported, describe
from farm.profilers.base import Session
from farm.socs import Soc

if TYPE_CHECKING:
    from torch import Tensor

_NOT_INSTALLED = "torch_npu is not installed"
_BASE_FORMATS = (MemoryFormat.ND, MemoryFormat.NCHW, MemoryFormat.NHWC, MemoryFormat.NCDHW)
"""These differ only in their tag. The other formats are internal, and reorder the elements."""
_PADDING, _BLOCK = 32, 512
_QUEUE_DEFAULTS = {"TASK_QUEUE_ENABLE": "1", "ASCEND_LAUNCH_BLOCKING": "0"}
_FALLBACK = re.compile(
    r"operator '?(?P<op>[^\s',]+)[^\n]*(fall ?back to (run on the )?CPU|CPU fallback is disabled)"
    r"|(?P<kernel>[\w.]+)\]? is not supported by NPU currently\. ?Now this kernel is running on CPU"
)
_LIST_CHIPS = """
import torch, torch_npu
for index in range(torch.npu.device_count()):
    print("chip:", torch.npu.get_device_name(index))
"""


class Npu(Accelerator):
    kind = "npu"
    preference = 2
    resource = "NPU"
    visibility_variable = "ASCEND_RT_VISIBLE_DEVICES"
    collective_backend = "hccl"
    has_slow_profiler = True
    out_of_memory = re.compile(r"NPU out of memory|(?i:code)\D{0,5}207001")
    device_error = re.compile(
        r"(?i:code)\D{0,5}507\d{3}\b|EZ9999|UCE ERROR|HBM MULTI BIT ECC ERROR"
        r"|(?i:(ai ?core|vector core|ai ?cpu) (exception|timeout))"
    )

    def __init__(self, index: int = 0) -> None:
        os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "1"
        if not _installed():
            raise FarmError(_NOT_INSTALLED)
        try:
            import torch_npu
        except (ImportError, OSError, RuntimeError) as error:
            raise FarmError(
                f"torch_npu does not load; is CANN's set_env.sh sourced? {describe(error)}"
            ) from error
        super().__init__(index)
        self.extension = torch_npu
        self.soc = Soc.of_chip(self.chip).value

    @classmethod
    def discover(cls) -> list[Card]:
        try:
            cards = cls.listed()
        except Unusable:
            raise
        except FarmError as error:
            if not _installed():
                raise FarmError(f"no NPU: {error}, and {_NOT_INSTALLED}") from error
            return cls._ask_torch_npu(error)
        if not _installed():
            raise Unusable(f"npu-smi lists {cards[0].name}, but {_NOT_INSTALLED}")
        return cards

    @classmethod
    def listed(cls) -> list[Card]:
        cards = {card.id: card for card in npu_smi.list_cards()}
        if not cards:
            raise FarmError("npu-smi lists no chip")
        ids = cls._visible_ids()
        if ids is not None and (not ids or not cards.keys() >= set(ids)):
            known = ", ".join(map(str, sorted(cards)))
            raise Unusable(f"no NPU can be used{cls._restriction()}: this host's ids are {known}")
        return [cards[card_id] for card_id in ids or sorted(cards)]

    @classmethod
    def _visible_ids(cls) -> list[int] | None:
        value = os.environ.get(cls.visibility_variable)
        if value is None:
            return None
        ids = [card_id for word in value.split(",") if (card_id := integer(word)) is not None]
        if ",".join(map(str, sorted(set(ids)))) != value.rstrip(","):
            raise Unusable(
                f"no NPU can be used{cls._restriction()}: it takes ascending ids, as in 0,2,3"
            )
        return ids

    @classmethod
    def _ask_torch_npu(cls, tool_error: FarmError) -> list[Card]:
        """Lists the cards in a container that has the devices but not the tool."""
        try:
            chips = re.findall(r"^chip: (\S+)", ask(sys.executable, "-c", _LIST_CHIPS), re.M)
        except FarmError as error:
            raise FarmError(f"no NPU: {tool_error}, and torch_npu fails: {error}") from error
        if not chips:
            raise FarmError(f"no NPU: {tool_error}, and torch_npu sees none{cls._restriction()}")
        ids = cls._visible_ids() or range(len(chips))
        return [Card(i, chip, Soc.of_chip(chip)) for i, chip in zip(ids, chips, strict=False)]

    def put(self, tensor: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
        """Without a format, torch_npu tags rank 4 as NCHW, rank 5 as NCDHW, and the rest as ND."""
        placed: Tensor = super().put(tensor)
        if memory_format is None or not tensor.numel():
            return placed
        placed = self._cast(placed, memory_format)
        if self.format_of(placed) is not memory_format:  # It may refuse with just a warning.
            wanted = _described(tensor, memory_format)
            raise Unsupported(f"torch_npu does not store {wanted} on an {self.chip}")
        return placed

    def owned_bytes(self, tensor: Tensor, memory_format: MemoryFormat | None) -> int | None:
        """Kernels may use the allocator's padding (NPUCachingAllocator.cpp, `round_size`).

        A tensor with guards is a view of a vector, so its format can only be ND.
        """
        is_nd = (
            tensor.dim() not in (4, 5)
            if memory_format is None
            else memory_format is MemoryFormat.ND
        )
        blocks = -(-(tensor.nbytes + _PADDING) // _BLOCK)
        return blocks * _BLOCK if is_nd and tensor.numel() else None

    def fetch(self, tensor: Tensor) -> Tensor:
        """On a 950, releases before August 2026 copy an NZ tensor's bytes without reordering."""
        if Soc(self.soc).has.copies_nz or not self.holds(tensor):
            return super().fetch(tensor)
        if self.format_of(tensor) in _BASE_FORMATS:
            return super().fetch(tensor)
        # The layout follows the shape that the tensor had when it was cast, not that of a view.
        whole = tensor if tensor._base is None else tensor._base
        values = super().fetch(self._cast(whole, MemoryFormat.ND))
        return values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _cast(self, tensor: Tensor, memory_format: MemoryFormat) -> Tensor:
        try:
            result: Tensor = self.extension.npu_format_cast(tensor, memory_format.value)
        except RuntimeError as error:
            if self.classify(error):
                raise
            wanted = _described(tensor, memory_format)
            raise Unsupported(f"torch_npu cannot store {wanted}: {describe(error)}") from error
        return result

    def format_of(self, tensor: Tensor) -> MemoryFormat:
        code = int(self.extension.get_npu_format(tensor))
        return next((known for known in MemoryFormat if known == code), MemoryFormat.UNDEFINED)

    @contextmanager
    def no_fallback(self) -> Iterator[None]:
        """Recent releases raise, as they were told to. Older ones warn, once in a process.

        Some kernels compute on the host by themselves. They only warn, in every release.
        """
        try:
            with overheard() as heard:
                yield
        except RuntimeError as error:
            if refused := _FALLBACK.search(str(error)):
                raise Unsupported(f"torch_npu can run {refused['op']} only on the CPU") from error
            raise
        finally:
            warned = _FALLBACK.search("\n".join(heard))
            self.spent = self.spent or warned is not None
        if warned:
            raise Unsupported(f"torch_npu ran {warned['op'] or warned['kernel']} on the CPU")

    def start_profiler(self, scratch: Path, *, pipes: bool) -> Session:
        from farm.profilers.ascend import NpuSession

        return NpuSession(self.name, self.synchronize, scratch, pipes=pipes)

    def versions(self) -> dict[str, str]:
        queue = {name: os.environ.get(name, default) for name, default in _QUEUE_DEFAULTS.items()}
        own = {"torch_npu": str(self.extension.__version__), "cann": self._cann_version()}
        return super().versions() | own | queue

    def _cann_version(self) -> str:
        """Older releases cannot tell, but CANN is installed in a folder that is named for its
        version.
        """
        getter = getattr(self.runtime.utils, "get_cann_version", None)
        home = os.environ.get("ASCEND_HOME_PATH")
        return str((getter and getter()) or (Path(home).resolve().name if home else "unknown"))


def _described(tensor: Tensor, memory_format: MemoryFormat) -> str:
    return f"{tensor.dtype}{list(tensor.shape)} as {memory_format.name.lower()}"


def _installed() -> bool:
    return "torch_npu" in sys.modules or importlib.util.find_spec("torch_npu") is not None


DEVICES.add(Npu.kind, Npu)
