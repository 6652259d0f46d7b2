"""The switches of torch_npu that a row asks for. None of them can be read back or unset."""

from typing import Any

from farm.cases.specs import MemoryFormat
from farm.devices.npu import Npu
from farm.errors import BadCell, Unsupported
from farm.formats.ttk.case import TtkCase

_BASE_FORMATS = {"ND", "NCHW", "NHWC", "NCDHW"}


def apply(case: TtkCase, device: Npu) -> None:
    """Sets the row's switches. A process in which one was set runs no further case."""
    formats = {operand.format for operand in case.operands}
    if unknown := formats - MemoryFormat.__members__.keys():
        raise Unsupported(f"torch_npu has no format {min(unknown)}")
    if formats - _BASE_FORMATS:
        device.spent = True
        device.runtime.config.allow_internal_format = True
    if (mode := case.attributes.get("CubeMathType")) is not None:
        device.spent = True
        _set_cube_math_type(device.runtime, mode)


def _set_cube_math_type(npu: Any, mode: Any) -> None:
    if mode not in range(5):
        raise BadCell("attributes", f"CubeMathType is {mode!r}, not one of 0 to 4")
    if not hasattr(npu, "CubeMathType"):
        raise Unsupported("this torch_npu has no CubeMathType")
    chosen = npu.CubeMathType(int(mode))
    for unit in (npu.matmul, npu.conv):
        unit.cube_math_type = chosen
        unit.allow_hf32 = chosen == npu.CubeMathType.USE_HF32
