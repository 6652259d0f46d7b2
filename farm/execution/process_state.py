"""Keeping what users' code does to the whole process away from inputs, goldens and verdicts.

A plugin may turn on autocast, or assign its kernel over a torch function. Such changes are put
aside while a case runs, and are in force only while the kernel under test does.
"""

import ctypes
import math
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from farm.errors import FarmError

_C: Any = torch._C
_LIBM = ctypes.CDLL("libm.so.6")
_ABSENT = object()
_CPU_KERNEL = re.compile(r"aten/([^/]+)/(CPU|Autograd|AutogradCPU|Composite\w+)")


class _Flag(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], object]
    usual: object


def _precision_of(backend: Any) -> _Flag:
    read = partial(getattr, backend, "fp32_precision", None)
    return _Flag(read, partial(setattr, backend, "fp32_precision"), read())


_FLAGS = (
    _Flag(
        partial(torch.is_autocast_enabled, "cpu"), partial(torch.set_autocast_enabled, "cpu"), False
    ),
    _Flag(torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    _Flag(torch.is_grad_enabled, _C._set_grad_enabled, True),
    _Flag(torch.are_deterministic_algorithms_enabled, _C._set_deterministic_algorithms, False),
    _Flag(lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal, False),
    _Flag(_LIBM.fegetround, _LIBM.fesetround, 0),
    *(
        _precision_of(getattr(torch.backends.mkldnn, name))
        for name in ("matmul", "conv", "rnn")
        if hasattr(torch.backends.mkldnn, name)
    ),
)
_MODE_STACKS = (
    (_C._len_torch_function_stack, _C._pop_torch_function_stack, _C._push_on_torch_function_stack),
    (
        _C._len_torch_dispatch_stack,
        lambda: _C._pop_torch_dispatch_stack(None),
        _C._push_on_torch_dispatch_stack,
    ),
)


class _Namespace:
    """A module or a class, as it was before any plugin was imported."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._original = self._known = dict(vars(owner))

    def revert(self) -> list[Callable[[], object]]:
        """Undoes every replacement, and returns the steps that would make them again."""
        owner, now = self._owner, vars(self._owner)
        with suppress(Exception):  # A replacement may be an array, whose `==` is no answer.
            if now == self._known:
                return []
        redo: list[Callable[[], object]] = []
        for name, value in list(now.items()):
            original = self._original.get(name, _ABSENT)
            if original is _ABSENT and self._inherits(name):
                original = getattr(owner.__base__, name)
                delattr(owner, name)
            elif original is not _ABSENT and original is not value and callable(original):
                setattr(owner, name, original)
            else:
                continue
            _replacements[id(original)] = value
            redo.append(partial(setattr, owner, name, value))
        self._known = dict(now)
        return redo

    def _inherits(self, name: str) -> bool:
        return isinstance(self._owner, type) and hasattr(self._owner.__base__, name)


def _namespaces() -> list[_Namespace]:
    of_torch = (torch.Tensor, torch.nn.functional, torch.special, torch.linalg, torch.fft, _C._nn)
    return list(map(_Namespace, (torch, *of_torch, torch.autograd, np, math, time)))


_watched = _namespaces()
_replacements: dict[int, Any] = {}
"""What users' code has put in the place of a function, by that function's id."""
_aside: list[Callable[[], object]] | None = None
"""The steps that bring users' changes back. This is None while those changes are in force."""


@cache
def before_plugins() -> None:
    """Accepts the present state as the usual one. Opening an NPU replaces some of torch."""
    _watched[:] = _namespaces()


@contextmanager
def without_users_changes() -> Iterator[None]:
    """Raises FarmError for a change that cannot be put aside."""
    for key in torch.library._impls:
        if key.startswith("aten/") and not key.endswith("/Meta") and _CPU_KERNEL.fullmatch(key):
            raise FarmError(
                f"a plugin has replaced torch's own kernel {key}, which the references use; "
                "register the kernel with farm.implementation instead"
            )
    _put_aside()
    try:
        yield
    finally:
        _bring_back()


@contextmanager
def with_users_changes() -> Iterator[None]:
    if _aside is None:
        yield
        return
    _bring_back()
    try:
        yield
    finally:
        _put_aside()


@contextmanager
def keeping_flags() -> Iterator[None]:
    """Undoes what the block does to the default dtype, the gradient mode and their like."""
    before = [flag.read() for flag in _FLAGS]
    try:
        yield
    finally:
        for flag, value in zip(_FLAGS, before, strict=True):
            if flag.read() != value:
                flag.write(value)


def as_users_see(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns what users' code has assigned over a torch function, or else the function."""
    replacement: Callable[..., Any] = _replacements.get(id(function), function)
    return replacement


def _put_aside() -> None:
    global _aside
    _replacements.clear()
    _aside = [step for namespace in _watched for step in namespace.revert()]
    for read, write, usual in _FLAGS:
        if (value := read()) != usual:
            write(usual)
            _aside.append(partial(write, value))
    for depth, pop, push in _MODE_STACKS:
        _aside += reversed([partial(push, pop()) for _ in range(depth())])


def _bring_back() -> None:
    global _aside
    steps, _aside = _aside or [], None
    for step in steps:
        step()
