"""Counting the least work of some torch code, from the operators that it calls."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from farm.peaks import Cost
from farm.tensors.dtypes import total_bytes

_ARITHMETIC = {"add", "sub", "mul", "div"}
_GATHERS = {"embedding", "gather", "index", "index_select", "take"}
"""These read as much of their first argument as they return."""
_SCATTERS = {"index_add_", "index_copy_", "index_put_", "put_", "scatter_", "scatter_add_"}
"""These touch as much of their first argument as their last tensor holds."""
_OVERWRITING = {"copy_", "fill_", "zero_", "index_copy_", "index_put_", "put_", "scatter_"}


def count(work: Callable[[], Sequence[Tensor]], inputs: Sequence[Tensor]) -> Cost:
    """`work` computes its outputs from `inputs`. Meta tensors will do, if it accepts them.

    Each byte of an input counts once at most, and temporary tensors do not count.
    """
    sizes = {_storage(each): each.untyped_storage().nbytes() for each in inputs}
    with _Counting() as seen:
        outputs = work()
    moved = total_bytes(*(each for each in outputs if _storage(each) not in sizes))
    moved += sum(
        min(of[key], size) for of in (seen.read, seen.written) for key, size in sizes.items()
    )
    dtype = seen.dtype or next((each.dtype for each in inputs), None)
    flops = seen.products or (seen.arithmetic if seen.only_arithmetic else 0)
    return Cost(moved, flops or None, str(dtype).removeprefix("torch.") if dtype else None)


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.read: Counter[int] = Counter()
        self.written: Counter[int] = Counter()
        self.products = self.arithmetic = 0
        self.only_arithmetic = True
        self.dtype: object = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports its compiler, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if func.is_view or name.endswith("_like") or name.startswith("new_"):
            return result
        if formula := flop_registry.get(func.overloadpacket):
            self.products += formula(*args, **kwargs, out_val=result)
            self.dtype = self.dtype or _tensors(args)[-1].dtype
        elif name.rstrip("_") in _ARITHMETIC:
            self.arithmetic += result.numel()
        else:
            self.only_arithmetic = False
        for place, parameter in enumerate(func._schema.arguments):
            writes = bool(parameter.alias_info and parameter.alias_info.is_write)
            for tensor in _tensors(
                args[place] if place < len(args) else kwargs.get(parameter.name)
            ):
                size = total_bytes(tensor)
                if place == 0 and name in _GATHERS | _SCATTERS:
                    size = total_bytes(result if name in _GATHERS else _tensors(args)[-1])
                self.written[_storage(tensor)] += size * writes
                if not (writes and (parameter.kwarg_only or name in _OVERWRITING)):
                    self.read[_storage(tensor)] += size
        return result
