"""Keeping a case's tensors beside its result, as TTK's `--dump` does."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from farm.outcome import BLAMED, Outcome
from farm.settings import DumpSettings
from farm.tensors.dtypes import cast, dtype_name, raw_bytes

Tensors = Sequence[Tensor | None]
"""The tensors are on the host. A None keeps its index, and gives no file."""

_PRINTED_IN_FULL = 10_000


def with_dumps(
    outcome: Outcome,
    settings: DumpSettings,
    *,
    inputs: Tensors = (),
    outputs: Tensors = (),
    expected: Tensors = (),
) -> Outcome:
    """Adds the roles that were asked for as artifacts, or with `on_fail` all of a failure's."""
    everything = settings.on_fail and outcome.status in BLAMED
    suffix, serialise = _FORMATS[settings.format]
    room = settings.budget_mb * 2**20
    artifacts, left_out = {}, []
    for role, stem, tensors in (
        ("out", "output", outputs),
        ("golden", "golden", expected),
        ("in", "input", inputs),
    ):
        for index, tensor in enumerate(tensors if everything or role in settings.roles else ()):
            if tensor is None:
                continue
            shape = "x".join(map(str, tensor.shape)) or "scalar"
            name = f"{stem}_{index}_{dtype_name(tensor.dtype)}_shape_{shape}.{suffix}"
            may_fit = settings.format == "print" or tensor.nbytes <= room
            if may_fit and len(data := serialise(tensor)) <= room:
                artifacts[name] = data
                room -= len(data)
            else:
                left_out.append(name)
    details = {"dumps_over_budget": left_out} if left_out else {}
    return replace(
        outcome, artifacts=outcome.artifacts | artifacts, details=outcome.details | details
    )


def _bin(tensor: Tensor) -> bytes:
    return raw_bytes(tensor).numpy().tobytes()


def _npy(tensor: Tensor) -> bytes:
    file = io.BytesIO()
    np.save(file, _array(tensor), allow_pickle=False)
    return file.getvalue()


def _pt(tensor: Tensor) -> bytes:
    file = io.BytesIO()
    # Saved as it is, a view would take all of its storage along.
    torch.save(raw_bytes(tensor).clone().view(tensor.dtype).view(tensor.shape), file)
    return file.getvalue()


def _text(tensor: Tensor) -> bytes:
    text = np.array2string(_array(tensor), threshold=_PRINTED_IN_FULL, floatmode="unique")
    return f"{text}\n".encode()


def _array(tensor: Tensor) -> np.ndarray:
    """A dtype that NumPy lacks is widened, which changes no value."""
    if not hasattr(np, dtype_name(tensor.dtype)) and tensor.dtype != torch.bool:
        tensor = cast(tensor, torch.complex64 if tensor.is_complex() else torch.float32)
    return tensor.numpy(force=True)


_FORMATS: dict[str, tuple[str, Callable[[Tensor], bytes]]] = {
    "bin": ("bin", _bin),
    "npy": ("npy", _npy),
    "pt": ("pt", _pt),
    "print": ("txt", _text),
}
