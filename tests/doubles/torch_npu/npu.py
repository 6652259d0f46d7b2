"""`torch.npu`. It has only the calls that torch_npu documents, with their signatures."""

import ctypes
import os
import time
from functools import cache
from types import SimpleNamespace

from torch_npu.state import Process, setting
from torch_npu.tensor import total_memory


class _Config:
    def __setattr__(self, name, value):
        assert name == "allow_internal_format", name
        Process.internal_formats = value and not setting("BASE_FORMATS_ONLY")


config = _Config()
utils = SimpleNamespace()
if not setting("VERSION"):
    utils.get_cann_version = lambda module="CANN": setting("CANN", "9.0.0")


def is_available():
    return device_count() > 0


def device_count():
    return len(Process.ids)


def set_device(device):
    if not 0 <= device < device_count():
        raise RuntimeError("NPU function error: aclrtSetDevice, error code is 107001")
    Process.index = device
    if Process.is_sick("open"):
        raise RuntimeError("NPU function error: aclrtSetDevice, error code is 507033")


def current_device():
    return Process.index or 0


def get_device_name(device_name=None, /):
    assert device_name is None or 0 <= device_name < device_count()
    return setting("CHIP", "Ascend910B3")


def get_device_properties(device_name=None, /):
    name = get_device_name(device_name)
    return SimpleNamespace(name=name, total_memory=total_memory(), L2_cache_size=1 << 16)


def _touch(device):
    assert device in (None, Process.index), "not the device that was set"
    Process.check()


def synchronize(device=None):
    _touch(device)


def empty_cache():
    _touch(None)


def mem_get_info(device=None):
    _touch(device)
    return total_memory() - Process.allocated, total_memory()


def memory_allocated(device=None):
    return Process.allocated


def max_memory_allocated(device=None):
    return Process.peak


def reset_peak_memory_stats(device=None):
    Process.peak = Process.allocated


class Stream:
    @property
    def npu_stream(self):
        """ACL's handle. Reading it empties torch_npu's own queue (Stream.cpp)."""
        Process.acl = _loaded(f"{os.environ['ASCEND_HOME_PATH']}/lib64/libascendcl.so")
        return Process.acl.double_stream()


_loaded = cache(ctypes.CDLL)


def current_stream(device=None):
    return Stream()


class Event:
    def __init__(self, enable_timing=False, blocking=False, interprocess=False):
        self._timing, self._at, self._done = enable_timing, None, False

    def record(self, stream=None):
        _touch(None)
        self._at = time.perf_counter()

    def synchronize(self):
        _touch(None)
        self._done = True

    def elapsed_time(self, end_event):
        assert self._timing
        assert end_event._timing
        assert end_event._done, "the end event has not been waited for"
        return (end_event._at - self._at) * 1000


# What torch itself asks of a backend's module


def is_initialized():
    return Process.index is not None


def _is_in_bad_fork():
    return False


def manual_seed_all(seed):
    pass
