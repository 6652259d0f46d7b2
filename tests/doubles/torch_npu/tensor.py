"""Tensors on the device `npu`, each backed by a host tensor that ordinary code cannot reach."""

import os
import weakref

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_npu import formats, trace
from torch_npu.state import Process, is_950, raise_fault, setting

aten = torch.ops.aten

_MOVES = (aten._to_copy.default, aten.copy_.default)
_HOST_INDICES = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)
_FACTORIES = (
    "empty.memory_format empty_strided zeros ones full eye eye.m scalar_tensor linspace "
    "arange arange.start arange.start_step"
)
_warned = set()
_counted = weakref.WeakSet()


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host, acl_format=None):
        assert Process.index is not None, "the device is used before set_device"
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            host.shape,
            strides=host.stride(),
            storage_offset=host.storage_offset(),
            dtype=host.dtype,
            device=f"npu:{Process.index}",
        )
        tensor.host = host
        formats.tag(host, acl_format)
        _count(host.untyped_storage())
        return tensor

    @property
    def acl_format(self):
        return formats.format_of(self.host)

    def __repr__(self):
        return f"npu({self.host})"

    def untyped_storage(self):
        """The host tensor's memory stands for the device's."""
        return self.host.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        leaves = tree_leaves((args, kwargs))
        if func not in _MOVES + _HOST_INDICES and func.namespace == "aten":
            _refuse_host_tensors(func, leaves)
        target = kwargs.get("device")
        to_host = target is not None and target.type == "cpu"
        if target is not None:
            kwargs["device"] = torch.device("cpu")
        if to_host or func is aten._local_scalar_dense.default:
            Process.check()
        _fall_back(func)
        compatible = os.environ.get("TORCH_NPU_USE_COMPATIBLE_IMPL") == "1"
        if func is aten.gelu.default and not (is_950() or compatible):
            kwargs["approximate"] = "tanh"  # op-plugin, opapi/GeluOutKernelNpuOpApi.cpp
        unwrap = _copied(func, leaves, to_host) if func in _MOVES else lambda tensor: tensor.host
        args, kwargs = tree_map_only(cls, unwrap, (args, kwargs))
        result = func(*args, **kwargs)
        if to_host or (func is aten.copy_.default and not isinstance(leaves[0], cls)):
            return result
        if func not in _MOVES and not func.is_view:
            sicken(tree_leaves(result))
            trace.launch(func.overloadpacket.__name__, leaves, tree_leaves(result))
        known = {id(leaf.host): leaf for leaf in leaves if isinstance(leaf, cls)}
        return tree_map_only(
            torch.Tensor, lambda host: known[id(host)] if id(host) in known else cls(host), result
        )


def _copied(func, leaves, to_host):
    """Returns how a copy reads a tensor (aten/ops/op_api/CopyKernelOpApi.cpp, copy_).

    A 950 copies an internal format only to the host. Releases before August 2026 give the bytes
    as they lie there, in the wrong order.
    """
    internal = any(isinstance(x, NpuTensor) and x.acl_format not in formats.BASE for x in leaves)
    if not (internal and is_950()):
        return lambda tensor: tensor.host
    if not (to_host or (func is aten.copy_.default and leaves[0].is_cpu)):
        raise RuntimeError(
            "The copy_ operator with internal format tensors is not supported on Ascend950"
        )
    return lambda tensor: formats.as_stored(tensor.host) if setting("VERSION") else tensor.host


def sicken(results):
    """What a sick card does to a computation."""
    if Process.is_sick("error"):
        raise_fault()
    if Process.is_sick("wrong"):
        for result in results:
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                result.copy_(result.float() * 1.5 + 1)


def _refuse_host_tensors(func, leaves):
    if any(type(leaf) is torch.Tensor and leaf.dim() and leaf.is_cpu for leaf in leaves):
        raise RuntimeError(f"{func}: expected all tensors to be on the same device, npu and cpu")


def _fall_back(func):
    name = func._schema.name
    if name in setting("HOST_KERNELS", "aten::sinc").split(",") and name not in _warned:
        _warned.add(name)  # op-plugin, aclops/SincKernelNpu.cpp: it obeys no variable.
        text = f"kernel [{name.removeprefix('aten::')}] is not supported by NPU currently."
        os.write(2, f"[W] Warning: {text} Now this kernel is running on CPU.\n".encode())
    if name not in setting("FALLBACK", "aten::special_airy_ai").split(","):
        return
    if os.environ.get("TORCH_NPU_FALLBACK_CPU_DISABLE") == "1" and setting("VERSION") == "":
        raise RuntimeError(
            f"The operator '{name}' would execute its main computation on CPU through dispatcher "
            "backend fallback, but CPU fallback is disabled by TORCH_NPU_FALLBACK_CPU_DISABLE=1."
        )
    if name not in _warned:  # Once in a process, and past Python's warnings.
        _warned.add(name)
        text = f"CAUTION: The operator '{name}' is not currently supported on the NPU backend"
        os.write(2, f"[W] Warning: {text} and will fall back to run on the CPU.\n".encode())


def _check_room(size):
    if Process.allocated + size > total_memory():
        raise torch.OutOfMemoryError(f"NPU out of memory. Tried to allocate {size} bytes")


def _count(storage):
    if storage in _counted:
        return
    size = storage.nbytes()
    _check_room(size)
    _counted.add(storage)
    Process.allocated += size
    Process.peak = max(Process.peak, Process.allocated)
    weakref.finalize(storage, _release, size)


def _release(size):
    Process.allocated -= size


def total_memory():
    return int(setting("MEMORY_MB", "65536")) << 20


def _factory(op):
    def make(*args, **kwargs):
        assert kwargs["device"].index in (None, Process.index), "not the device that was set"
        _check_room(op(*args, **{**kwargs, "device": torch.device("meta")}).nbytes)
        return NpuTensor(op(*args, **{**kwargs, "device": torch.device("cpu")}))

    return make


def _copy_from(source, target, non_blocking=False):
    target.host.copy_(source)
    return target


def register_kernels():
    library = torch.library.Library("aten", "IMPL")
    for name in _FACTORIES.split():
        packet, _, overload = name.partition(".")
        op = getattr(getattr(aten, packet), overload or "default")
        library.impl(name, _factory(op), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")  # As in `torch.tensor(..., device=)`.
    return library
