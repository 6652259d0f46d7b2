"""The part of `torch_npu.utils` that builds extensions."""
