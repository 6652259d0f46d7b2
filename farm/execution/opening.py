"""Making a process ready to run cases."""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from farm.devices.base import Device
from farm.errors import FarmError
from farm.execution.context import Context
from farm.execution.user_code import UserFile
from farm.precision import methods
from farm.providers.base import PROVIDERS
from farm.providers.selection import default_provider
from farm.settings import Settings
from farm.socs import Soc
from farm.versions import OLDEST_TORCH, release

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_KEPT_BYTES = 1 << 30


def new_context(
    device: Device,
    settings: Settings,
    soc: Soc,
    plugins: Sequence[UserFile],
    on_demand: Callable[[Path], bool],
    *,
    choose_provider: bool = False,
) -> Context:
    """Imports the plugins, and raises FarmError for a setting that cannot be met.

    A plugin for which `on_demand` holds is left for the cases that need it.
    With `choose_provider`, a provider that the plugins add replaces the one in `settings`.
    """
    if release(torch.__version__) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise FarmError(f"the farm needs torch {oldest} or later, not {torch.__version__}")
    installed = set(PROVIDERS.names())
    for plugin in plugins:
        if not on_demand(plugin.path):
            plugin.load()
    if choose_provider:
        provider = default_provider(settings, set(PROVIDERS.names()) - installed)
        settings = settings.model_copy(update={"provider": provider})
    context = Context(device, settings, soc, tuple(plugins))
    methods.check(settings.compare, settings.tolerance, settings.third_party is not None)
    for name in settings.providers:
        context.provider(name)
    return context


def build_of(context: Context) -> dict[str, str]:
    """Returns the versions of everything that is under test."""
    provider = context.provider(context.settings.provider)
    return {"torch": str(torch.__version__), **context.device.versions(), **provider.versions()}


def keep_freed_memory() -> None:
    """Stops glibc from unmapping each large tensor, only to fault its pages in for the next."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def return_freed_memory() -> None:
    """Gives back what glibc has kept, so that it does not count against the next case."""
    ctypes.CDLL(None).malloc_trim(0)
