"""The operator's Python files, by the conventions of KernelBench and CAKE2."""

import importlib
import inspect
import json
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from farm.cases.identity import case_id
from farm.errors import FarmError

SOURCES = "sources"
"""This lies below a child's working folder."""


class Models:
    def __init__(self, name: str, entry: int | None, seed: int) -> None:
        self._name, self._entry, self._seed = name, entry, seed
        folder = Path(SOURCES).absolute()
        sys.path.insert(0, str(folder))
        self._reference = importlib.import_module(f"{name}_reference")
        has_table = (folder / "test_cases.py").exists()
        self._table = importlib.import_module("test_cases") if has_table else None

    def listing(self) -> list[dict[str, Any]]:
        """Returns the fields of a Step for each thing to evaluate."""
        if not self._table:
            shown = map_tensors(lambda x: f"{x.dtype}{list(x.shape)}", self.inputs(0))
            return [{"inputs": _as_text([shown, self._arguments()])}]
        return [
            {
                "entry": entry,
                "title": str(case.get("name", case.get("id", entry))),
                "inputs": _as_text({key: case[key] for key in case.keys() - _LABELS}),
            }
            for entry, case in enumerate(self._cases())
        ]

    @property
    def digest(self) -> str:
        """Hashes the files that say what is right."""
        modules = filter(None, (self._reference, self._table))
        return case_id(*map(inspect.getsource, modules))

    @property
    def quantized(self) -> bool:
        return bool(self._table and self._table.TEST_CASES.get("quantized_output"))

    def inputs(self, draw: int) -> list[Any]:
        """Returns the inputs on the host. Draw 0 is the case as its author gave it."""
        _seed(self._seed + draw)
        if self._table:
            unary = self._table.TEST_CASES.get("operator_type", "unary") == "unary"
            names = ("generate_input", "generate_inputs")
            generate = _member(self._table, *(names if unary else reversed(names)))
            reseeded = draw and "seed" in inspect.signature(generate).parameters
            made = generate(
                self._case(), "cpu", **({"seed": self._seed + draw} if reseeded else {})
            )
        else:
            made = _member(self._reference, "get_inputs")()
        listed = list(made) if isinstance(made, list | tuple) else [made]
        return map_tensors(lambda x: x.detach().cpu(), listed)

    def reference(self) -> torch.nn.Module:
        return self._construct(_member(self._reference, "Model"))

    def custom(self) -> torch.nn.Module:
        return self._construct(_member(importlib.import_module(f"{self._name}_custom"), "ModelNew"))

    def _construct(self, kind: Callable[..., torch.nn.Module]) -> torch.nn.Module:
        """Builds a model from the same seed each time, so that the two models draw the same
        weights.
        """
        _seed(self._seed)
        return kind(*self._arguments())

    def _arguments(self) -> list[Any]:
        if self._table and hasattr(self._table, "get_init_inputs"):
            return list(self._table.get_init_inputs(self._case()))
        return list(getattr(self._reference, "get_init_inputs", list)())

    def _cases(self) -> Sequence[dict[str, Any]]:
        assert self._table
        cases: Sequence[dict[str, Any]] = _member(self._table, "TEST_CASES").get("cases", ())
        if not cases:
            raise FarmError("TEST_CASES has no cases")
        return cases

    def _case(self) -> dict[str, Any]:
        cases = self._cases()
        if self._entry is None:
            raise FarmError("the cases of test_cases.py could not be listed")
        return cases[self._entry]


def map_tensors(change: Callable[[Tensor], Any], values: Sequence[Any]) -> list[Any]:
    return list(tree_map_only(Tensor, change, list(values)))


def tensors(values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def outputs(result: object) -> list[Tensor]:
    """Flattens what `forward` returned. Numbers count as tensors, and None as no output."""
    return [torch.as_tensor(leaf) for leaf in tree_leaves(result) if leaf is not None]


def rolled(tensor: Tensor, places: int) -> Tensor:
    """Moves the values to other places. Integers stay, since they may be offsets or lengths."""
    return (
        tensor.flatten().roll(places).view(tensor.shape) if tensor.is_floating_point() else tensor
    )


_LABELS = {"id", "name", "description"}


def _member(module: ModuleType, *names: str) -> Any:
    for name in names:
        if hasattr(module, name):
            return getattr(module, name)
    raise FarmError(f"{module.__name__}.py defines no {names[0]}")


def _as_text(value: object) -> str:
    """The text is the same from run to run, so an object gives its type and not its address."""
    return json.dumps(
        value,
        sort_keys=True,
        default=lambda each: str(each) if isinstance(each, torch.dtype) else type(each).__name__,
    )


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
