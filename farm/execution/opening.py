"""Making a process ready to run cases."""

import ctypes
import importlib.util
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import torch

from farm.devices.base import Device
from farm.errors import FarmError, describe
from farm.execution.context import Context
from farm.precision import methods
from farm.process.forks import ending_forked_children
from farm.providers.base import PROVIDERS
from farm.providers.selection import default_provider
from farm.settings import Settings
from farm.socs import Soc

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_KEPT_BYTES = 1 << 30


def new_context(
    device: Device,
    settings: Settings,
    soc: Soc,
    plugin_paths: Sequence[Path],
    *,
    choose_provider: bool = False,
) -> Context:
    """Imports the plugins, and raises FarmError for a setting that cannot be met.

    With `choose_provider`, a provider that the plugins add replaces the one in `settings`.
    """
    installed = set(PROVIDERS.names())
    plugins = tuple(map(_import_plugin, plugin_paths))
    if choose_provider:
        provider = default_provider(settings, set(PROVIDERS.names()) - installed)
        settings = settings.model_copy(update={"provider": provider})
    context = Context(device, settings, soc, plugins)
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


def _import_plugin(path: Path) -> ModuleType:
    name = f"farm_plugin_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        # Not through the loader, whose bytecode cache misses an edit made within the same second.
        with ending_forked_children():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise FarmError(
            f"{path}{''.join(lines[-1:])}: the plugin failed to load: {describe(error)}"
        ) from error
    return module
