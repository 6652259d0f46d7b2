"""The `data_generation.py` of a user's ATB checkout, loaded into this process."""

import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import torch

from farm.cases.specs import MemoryFormat
from farm.errors import FarmError, describe
from farm.execution.context import Context
from farm.formats.atb.options import AtbOptions
from farm.socs import Soc

_MODULE = "data_generation"
_HOME = Path("tests", "framework", "python", "CsvOpsTestTool")


class Checkout:
    def __init__(self, folder: Path, soc: Soc, *, on_npu: bool) -> None:
        """Raises a FarmError that says why the module cannot be had."""
        places = (folder / _HOME / f"{_MODULE}.py", folder / f"{_MODULE}.py")
        path = next(filter(Path.is_file, places), None)
        if path is None:
            raise FarmError(f"{folder}: no {_MODULE}.py there or in {_HOME}")
        sources = b"".join(source.read_bytes() for source in sorted(path.parent.glob("*.py")))
        self.version = hashlib.sha256(sources).hexdigest()[:12]
        self._stand_in = None if on_npu else _host_torch_npu(soc)

        spec = importlib.util.spec_from_file_location(_MODULE, path)
        assert spec
        self.module = sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))
        try:
            with self.running():
                exec(compile(path.read_bytes(), path, "exec"), vars(self.module))
        except (Exception, SystemExit) as error:
            raise FarmError(f"{path} failed to load: {describe(error)}") from error
        self._attributes = {
            kind: dict(vars(kind))
            for kind in vars(self.module).values()
            if isinstance(kind, type) and kind.__module__ == _MODULE
        }

    def reset(self) -> None:
        """Its classes keep a row's tensors in attributes, which must not reach the next row."""
        for kind, loaded in self._attributes.items():
            for name, value in list(vars(kind).items()):
                if name not in loaded:
                    delattr(kind, name)
                elif value is not loaded[name]:
                    setattr(kind, name, loaded[name])

    @contextmanager
    def running(self) -> Iterator[None]:
        """Off Ascend, the tensors that its code sends to the NPU stay on the host."""
        if self._stand_in is None:
            yield
            return
        sys.modules["torch_npu"] = self._stand_in
        try:
            with (
                patch.object(torch, "npu", self._stand_in.npu, create=True),
                patch.object(torch.Tensor, "npu", _copy, create=True),
                patch.object(torch.Tensor, "is_npu", False, create=True),
            ):
                yield
        finally:
            del sys.modules["torch_npu"]


def of(context: Context) -> Checkout | None:
    """Returns the checkout that the settings name. It is loaded once."""
    folder = AtbOptions.of(context.settings).atb_checkout
    return _loaded(folder, context.soc, context.device.kind == "npu") if folder else None


@cache
def _loaded(folder: Path, soc: Soc, on_npu: bool) -> Checkout:
    return Checkout(folder, soc, on_npu=on_npu)


def _host_torch_npu(soc: Soc) -> ModuleType:
    """Returns the small part of torch_npu that generators use.

    Like the real calls, these make copies.
    """
    chip = "Ascend910B1" if soc is Soc.ASCEND_910B else soc.value  # A bare 910B is a 910A.
    module = ModuleType("torch_npu")
    vars(module).update(
        npu=SimpleNamespace(
            get_device_name=lambda *_: chip, current_device=lambda: 0, config=SimpleNamespace()
        ),
        npu_format_cast=lambda tensor, code: tensor if code == MemoryFormat.ND else _copy(tensor),
        npu_dtype_cast=lambda tensor, dtype: tensor.to(dtype),
    )
    return module


def _copy(tensor: torch.Tensor, *_: object) -> torch.Tensor:
    return tensor.clone()
