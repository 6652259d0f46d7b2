"""Comparison methods that users write in Python files."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import create_model

from farm.errors import FarmError
from farm.files import code_version
from farm.precision.comparison import Block, Comparison, Criterion, Tally
from farm.precision.methods import Method, Output, method, named

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


def comparison(name: str) -> Callable[[F], F]:
    """Registers `function(actual, expected, option=default, ...)` as `--compare NAME`.

    It gets one output and its reference, widened, with zeros in the pairs that held NaN or Inf,
    which the farm judges itself. It returns the error over what is allowed, so above 1 fails:
    one number, or a tensor with one for each element.
    """

    def register(function: F) -> F:
        _check_name(name)
        signature = inspect.signature(function)
        try:
            signature.bind(None, None)
        except TypeError as error:
            raise FarmError(
                f"{function.__name__} must take (actual, expected), and options only with "
                f"defaults: {error}"
            ) from error
        version = code_version.version(function)

        class Registered(_Plugin):
            def comparison(self, output: Output) -> Comparison:
                return _Called(function, version, dict(self), output.shape)

        options: dict[str, Any] = {
            p.name: (str if isinstance(p.default, str) else int | float, p.default)
            for p in list(signature.parameters.values())[2:]
            if p.default is not p.empty
        }
        method(name)(create_model("Options", __base__=Registered, **options))
        return function

    return register


class _Plugin(Method):
    pass


def _check_name(name: str) -> None:
    try:
        taken = named(name)
    except FarmError:
        return
    if not issubclass(taken, _Plugin):
        raise FarmError(f"{name!r} is a built-in comparison method; choose another name")


class _Called(Comparison):
    whole = True

    def __init__(
        self, function: Function, version: str, options: dict[str, Any], shape: tuple[int, ...]
    ) -> None:
        self.text = ", ".join([f"plugin {version}", *(f"{k}={v}" for k, v in options.items())])
        self._function, self._options, self._shape = function, options, shape

    def excess(self, block: Block) -> np.ndarray:
        result = self._function(
            self._tensor(block.actual), self._tensor(block.expected), **self._options
        )
        if isinstance(result, torch.Tensor):
            result = (result if result.dtype == torch.bool else result.double()).numpy(force=True)
        ratios = np.array(result).ravel()
        # True and False would read as 1 and 0, and both would pass.
        if ratios.dtype.kind not in "fiu" or ratios.size not in (1, block.error.size):
            raise FarmError(
                f"{self._function.__name__} must return an error ratio, or one for each element, "
                f"not {ratios.dtype}{list(np.shape(result))}"
            )
        self._ratio = float(np.abs(ratios).max())
        return np.abs(ratios) if ratios.size == block.error.size else super().excess(block)

    def criteria(self, tally: Tally) -> list[Criterion]:
        return [Criterion.at_most("error over its tolerance", self._ratio, 1)]

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        """Returns a copy, which the function may write to."""
        dtype = np.int64 if values.dtype == np.longdouble else values.dtype
        return torch.from_numpy(values.astype(dtype)).view(self._shape)
