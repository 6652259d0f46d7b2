"""A stand-in for the `atk` package: what executors import from it, as far as references use it."""

import logging
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from torch import Tensor

from farm.errors import Unsupported
from farm.providers.aclnn.values import FORMAT_CODES

_REGISTERED = "_atk_registered"


@dataclass
class InputDataset:
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)

    def mapped(self, change: Callable[[Tensor], Any]) -> "InputDataset":
        """Returns a copy in which every tensor has gone through `change`, in order."""
        return InputDataset(mapped(list(self.args), change), mapped(dict(self.kwargs), change))

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []
        self.mapped(found.append)
        return found


def mapped(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(item, change) for item in value)
    return change(value) if isinstance(value, Tensor) else value


class OpsDataset:
    seed: ClassVar[int] = 0
    """Of the case that is running."""

    @classmethod
    def seed_everything(cls, seed: int | None = None) -> None:
        seed = cls.seed if seed is None else seed
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)


class BaseApi:
    def __init__(self, task_result: Any) -> None:
        self.task_result = task_result
        self.device, self.device_id = task_result.backend, task_result.device_id
        self.name = task_result.backend
        self.api_name, self.output = task_result.case_config.name, task_result.case_config.outputs

    def init_by_input_data(self, input_data: InputDataset) -> Any:
        return None

    def change_data_dtype(self, data: Any, from_dtype: torch.dtype, to_dtype: torch.dtype) -> Any:
        return mapped(data, lambda x: x.to(to_dtype) if x.dtype == from_dtype else x)


class FunctionApi(BaseApi):
    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        return self.task_result.call_function(input_data)


class Converting(BaseException):
    """An adapter has finished editing the inputs. The farm makes the C call without it."""


class _Backend:
    def __getattr__(self, name: str) -> NoReturn:
        raise Converting


class AclnnBaseApi(BaseApi):
    def __init__(self, task_result: Any, backend: Any = None) -> None:
        super().__init__(task_result)
        self.backend = _Backend()

    def init_by_input_data(self, input_data: InputDataset) -> NoReturn:
        raise Converting

    def get_format(self, input_data: InputDataset, index: Any = None, name: Any = None) -> Any:
        return None


class _Unused:
    """Stands for a name that executors import, and that only their adapters use."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


def register(name: str) -> Callable[[type], type]:
    """Names are kept in the executor's own module, since many files use the same ones."""

    def decorate(cls: type) -> type:
        vars(sys.modules[cls.__module__]).setdefault(_REGISTERED, {})[name] = cls
        return cls

    return decorate


def registered(module: ModuleType) -> dict[str, type]:
    return dict(vars(module).get(_REGISTERED, {}))


def _unused(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _Unused)


_MODULES: dict[str, dict[str, Any]] = {
    "common.log": {"Logger": lambda: SimpleNamespace(get_logger=lambda: logging.getLogger("atk"))},
    "common.utils": _unused("get_output_data_infos"),
    "configs.base_config": _unused("TaskType"),
    "configs.dataset_config": {"InputDataset": InputDataset},
    "configs.results_config": _unused("TaskResult OutputData AccuracyConfig"),
    "tasks.api_execute": {"register": register},
    "tasks.api_execute.aclnn_base_api": {"AclnnBaseApi": AclnnBaseApi},
    "tasks.api_execute.base_api": {"BaseApi": BaseApi},
    "tasks.api_execute.function_api": {"FunctionApi": FunctionApi},
    "tasks.backends.lib_interface.acl_wrapper": {
        "AclFormat": IntEnum("AclFormat", {f"ACL_FORMAT_{k}": v for k, v in FORMAT_CODES.items()}),
        **_unused("TensorPtr AclTensorStruct AclTensorlistStruct AclTensor AclTensorList"),
        **_unused("AclIntArray AclDataType Int64 nnopbase aclnn ascendcl"),
    },
    "tasks.dataset.base_dataset": {"OpsDataset": OpsDataset},
    "tasks.post_process": {"ACCURACY_REGISTRY": SimpleNamespace(register=lambda _: lambda c: c)},
    "tasks.post_process.base_compare": _unused("BaseAccuracyCompare"),
}


class _AbsentTorchNpu(ModuleType):
    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unsupported(f"the executor uses torch_npu.{name}, which needs an NPU")


@contextmanager
def installed() -> Iterator[None]:
    """An executor can be loaded in the block. Many import torch_npu and never use it on a CPU."""
    if not hasattr(sys.modules.get("atk"), _REGISTERED):
        _install()
    absent = _AbsentTorchNpu("torch_npu")
    sys.modules.setdefault("torch_npu", absent)
    try:
        yield
    finally:
        if sys.modules.get("torch_npu") is absent:
            del sys.modules["torch_npu"]


def _install() -> None:
    modules: dict[str, ModuleType] = {}

    def package(name: str) -> ModuleType:
        if name not in modules:
            modules[name] = ModuleType(name)
            modules[name].__path__ = []
            parent, _, leaf = name.rpartition(".")
            if parent:
                setattr(package(parent), leaf, modules[name])
        return modules[name]

    setattr(package("atk"), _REGISTERED, {})
    for name, members in _MODULES.items():
        vars(package(f"atk.{name}")).update(members)
    sys.modules.update(modules)
