"""`torch_npu.profiler`, as far as a session without a schedule goes."""

from torch_npu.profiler.profiler import (  # noqa: F401
    AiCMetrics,
    ExportType,
    ProfilerActivity,
    ProfilerLevel,
    _ExperimentalConfig,
    profile,
    tensorboard_trace_handler,
)
