"""A strict double of torch_npu: a call that its documentation lacks is an error here."""

import torch
import torch.distributed as dist
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from torch_npu import native, npu, state, tensor
from torch_npu.operators import (  # noqa: F401
    get_npu_format,
    npu_add_rms_norm,
    npu_dtype_cast,
    npu_dynamic_quant,
    npu_fast_gelu,
    npu_format_cast,
    npu_gelu,
    npu_rms_norm,
    npu_rotary_mul,
    npu_swiglu,
)

if state.setting("NO_CANN"):
    raise ImportError("libhccl.so: cannot open shared object file: No such file or directory")

__version__ = state.setting("VERSION", "2.13.0")

_setup_privateuseone_for_python_backend("npu", npu)
_kernels = tensor.register_kernels()
dist.Backend.register_backend("hccl", dist.ProcessGroupGloo, devices=["npu", "cpu"])
torch.classes.load_library = native.load_library
