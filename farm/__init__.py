"""A distributed benchmark and regression farm for Ascend NPU operators.

The public names load on first use, so that `import farm` costs neither torch nor Ray.
"""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from farm.errors import FarmError, Unsupported
from farm.versions import __version__

if TYPE_CHECKING:
    from farm.api import query, regressions, run
    from farm.precision.plugins import comparison
    from farm.providers.plugins import implementation, reference

__all__ = [
    "FarmError",
    "Unsupported",
    "__version__",
    "comparison",
    "implementation",
    "query",
    "reference",
    "regressions",
    "run",
]

# Where torch_npu is installed but CANN is not set up, autoloading it breaks `import torch`.
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

_HOMES = {
    "run": "farm.api",
    "query": "farm.api",
    "regressions": "farm.api",
    "comparison": "farm.precision.plugins",
    "implementation": "farm.providers.plugins",
    "reference": "farm.providers.plugins",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return resolve_name(f"{_HOMES[name]}:{name}")
