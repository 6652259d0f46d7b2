"""The `farm` command. Each module adds its commands, and imports what they need when they run."""

import importlib
import pkgutil

from farm.cli.group import main

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

__all__ = ["main"]
