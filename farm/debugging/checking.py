"""Comparing two tensor files."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from farm.cases.specs import Shape
from farm.debugging import tensor_files
from farm.formats.running import open_context
from farm.outcome import Outcome
from farm.precision import methods
from farm.precision.judging import judge
from farm.precision.methods import Options
from farm.precision.rule import Rule
from farm.settings import Settings
from farm.socs import DEFAULT_SOC


def load_plugins(paths: Sequence[Path]) -> None:
    if paths:
        open_context("cpu", Settings(), DEFAULT_SOC, paths)


def load(
    paths: list[Path], dtype: str | None, expected_dtype: str | None, shape: Shape | None
) -> list[Tensor]:
    """Loads the output, its reference and perhaps a third party's.

    A raw file gets the dtype and shape of the others.
    """
    files = list(map(tensor_files.read, paths))
    given = [name and tensor_files.dtype_named(name) for name in (dtype, expected_dtype)]
    ours = given[0] or files[0].dtype or given[1] or files[1].dtype
    dtypes = [ours, given[1] or files[1].dtype or ours, *(file.dtype or ours for file in files[2:])]
    known = next((file.shape for file in files if file.shape is not None), None)
    tensors: list[Tensor] = []
    for file, each in zip(files, dtypes, strict=True):
        fallback = tuple(tensors[0].shape) if tensors and known is None else known
        tensors.append(file.tensor(each, shape or (fallback if file.shape is None else file.shape)))
    return tensors


def check(
    tensors: list[Tensor], method: str | None, options: Options, reduction: int | None
) -> Outcome:
    actual, expected, *third_party = tensors
    methods.check(method, options, bool(third_party))
    # ATB's standard has no tolerance for these, and would ask for equal values.
    wide = actual.dtype == torch.float64 or actual.is_complex()
    rule = Rule(method or ("mixed" if wide else "atb"), options, reduction=reduction)
    return judge(
        [actual], [expected], [rule], dtypes=[actual.dtype], third_party=third_party or None
    )
