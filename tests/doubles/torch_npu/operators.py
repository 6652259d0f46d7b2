"""The functions of `torch_npu`, worked out from op-plugin's docs/zh/custom_APIs/torch_npu.

Their signatures are those of op_plugin/config/op_plugin_functions.yaml.
"""

import functools

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_npu import formats, trace
from torch_npu.tensor import NpuTensor, sicken


def _on_device(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(isinstance(tensor, NpuTensor) for tensor in tensors), "a tensor is on the host"
        args, kwargs = tree_map_only(NpuTensor, lambda tensor: tensor.host, (args, kwargs))
        result = function(*args, **kwargs)
        sicken(tree_leaves(result))
        trace.launch(function.__name__.removeprefix("npu_"), tensors, tree_leaves(result))
        return tree_map_only(torch.Tensor, NpuTensor, result)

    return call


def npu_format_cast(tensor, acl_format, /):
    """aten/common/FormatCastKernelNpu.cpp: between base formats, only the tag changes."""
    assert isinstance(tensor, NpuTensor)
    assert isinstance(acl_format, int)
    if acl_format not in list(formats.Format):
        raise RuntimeError(f"unknown format type: {acl_format}")
    if tensor.acl_format == acl_format:
        return tensor
    if tensor.acl_format in formats.BASE and acl_format in formats.BASE:
        formats.tag(tensor.host, acl_format)
        return tensor
    # A 950 takes the layout from the view's shape, which is wrong for a reshaped NZ tensor.
    assert tensor.acl_format in formats.BASE or tensor._base is None, "a cast of an NZ view"
    return NpuTensor(tensor.host.clone(), formats.granted(tensor.host, acl_format))


def npu_dtype_cast(tensor, dtype, /):
    assert isinstance(tensor, NpuTensor)
    return tensor.to(dtype)


def get_npu_format(tensor, /):
    return tensor.acl_format


@_on_device
def npu_swiglu(x, /, dim=-1):
    assert x.is_contiguous()
    assert x.shape[dim] % 2 == 0
    gate, value = x.float().chunk(2, dim)
    return (F.silu(gate) * value).to(x.dtype)


@_on_device
def npu_fast_gelu(x, /):
    return (x.float() * torch.sigmoid(1.702 * x.float())).to(x.dtype)


@_on_device
def npu_gelu(x, /, *, approximate="none"):
    return F.gelu(x.float(), approximate=approximate).to(x.dtype)


def _rms_norm(x, gamma, epsilon):
    assert x.shape[-gamma.dim() :] == gamma.shape, "gamma has the trailing dimensions of the input"
    axes = tuple(range(-gamma.dim(), 0))
    rstd = torch.rsqrt(x.float().square().mean(axes, keepdim=True) + epsilon)
    return (x.float() * rstd * gamma.float()).to(gamma.dtype), rstd


@_on_device
def npu_rms_norm(x, gamma, /, epsilon=1e-6):
    return _rms_norm(x, gamma, epsilon)


@_on_device
def npu_add_rms_norm(x1, x2, gamma, /, epsilon=1e-6):
    assert x1.dtype == x2.dtype == gamma.dtype
    total = x1.float() + x2.float()
    return (*_rms_norm(total, gamma, epsilon), total.to(x1.dtype))


@_on_device
def npu_rotary_mul(x, r1, r2, /, rotary_mode="half"):
    assert x.dim() == r1.dim() == r2.dim() == 4
    assert x.dtype == r1.dtype == r2.dtype
    assert x.shape[-1] < 896
    assert x.shape[1] < 1000
    assert r1.shape[2] == 1 or (rotary_mode == "half" and x.shape[0] < 1000), "BNSD has B < 1000"
    if rotary_mode == "half":
        first, second = x.chunk(2, -1)
        rotated = torch.cat([-second, first], -1)
    else:
        assert rotary_mode == "interleave"
        rotated = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    return x * r1 + rotated * r2


@_on_device
def npu_dynamic_quant(x, /):
    assert x.dim() > 1
    assert x.dtype in (torch.float16, torch.bfloat16)
    scale = x.float().abs().amax(-1) / 127
    return (x.float() / scale[..., None]).round().to(torch.int8), scale
