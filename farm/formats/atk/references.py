"""What computes a case's expected outputs: a torch function, an executor or a plugin."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from farm.errors import BadCell, FarmError, TooLarge, Unsupported, describe, shown
from farm.execution import process_state
from farm.execution.apis.names import resolve
from farm.execution.context import Context
from farm.execution.user_code import UserFile, needing_packages
from farm.files import code_version
from farm.formats.atk import arguments, stand_in
from farm.formats.atk.case import FUNCTION, AtkCase
from farm.formats.atk.options import AtkOptions
from farm.formats.atk.stand_in import InputDataset, OpsDataset
from farm.providers import plugins

Compute = Callable[[InputDataset], object]

ACLNN_SIDE = "pyaclnn"
"""ATK's name for the side that calls aclnn."""

_LABEL = re.compile(r"[\w.+/ -]*")
_WITHHELD = "name_that_the_farm_does_not_call"
_NO_NPU = re.compile("attribute 'npu'|device string: npu")
_LACK = re.compile(
    r"not implemented|not supported|n[o']t support|unsupported|only supports?\b|\bdtype|\btype\b.*"
    r"(cast|convert)|converted to type|floating.point|"
    r"\b(Half|BFloat16|Double|Long|Bool(ean)?)\b",
    re.IGNORECASE,
)


def is_lack(error: Exception) -> bool:
    """Whether torch has refused a call for its dtypes, which another device may accept."""
    is_refusal = isinstance(error, RuntimeError) or "ScalarType" in str(error)
    return isinstance(error, NotImplementedError) or (is_refusal and bool(_LACK.search(str(error))))


class Reference(ABC):
    source: str

    def __init__(self, case: AtkCase, context: Context) -> None:
        self.case, self.context = case, context

    @abstractmethod
    def started(self, data: InputDataset, side: str) -> Compute:
        """May edit `data`. `side` is `cpu`, `gpu`, `npu` or `pyaclnn`, as ATK names them."""

    def adapt(self, data: InputDataset) -> list[str | None] | None:
        """Makes the edits that only a kernel gets. Returns the tensors' formats, if it sets any."""
        return None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns an error of the reference on the host into one that gives the right status."""
        try:
            yield
        except (Unsupported, FarmError):
            raise
        except Exception as error:
            if "can't allocate memory" in str(error):
                raise TooLarge(f"too large: {self.source} runs out of memory") from error
            if is_lack(error):
                raise Unsupported(
                    f"the CPU cannot compute {self.source}: {describe(error)}"
                ) from error
            raise self._fault(error) from error

    def _fault(self, error: Exception) -> Exception:
        return FarmError(f"the reference, {self.source}, failed: {describe(error)}")

    def _call_function(self, data: InputDataset, *, as_kernel: bool = False) -> object:
        case = self.case
        function = resolve(case.function, "cpu", self.context.settings.allow_packages).function
        function = process_state.as_users_see(function) if as_kernel else function
        args, kwargs = arguments.without_layouts(case, data)
        returned = function(*args, **kwargs)
        if isinstance(case.result, int):
            return data.args[case.result]
        return returned if case.result is None else data.kwargs[case.result]


class FunctionReference(Reference):
    def __init__(self, case: AtkCase, context: Context) -> None:
        super().__init__(case, context)
        self.source = resolve(case.function, "cpu", context.settings.allow_packages).name

    def started(self, data: InputDataset, side: str) -> Compute:
        return self._call_function

    def as_kernel(self, data: InputDataset) -> object:
        """Calls the function, or whatever a plugin has assigned over it."""
        return self._call_function(data, as_kernel=True)

    def _fault(self, error: Exception) -> Exception:
        return BadCell("inputs", f"{self.source} refuses them: {describe(error)}")


class PluginReference(Reference):
    def __init__(self, case: AtkCase, context: Context, function: plugins.Function) -> None:
        super().__init__(case, context)
        self._function = function
        self.source = f"plugin {code_version.version(function)}"

    def started(self, data: InputDataset, side: str) -> Compute:
        return self._compute

    def _compute(self, data: InputDataset) -> object:
        tensors = data.tensors()
        returned = self._function(list(tensors), arguments.params(self.case, data))
        return tensors[:1] if returned is None else returned


class ExecutorReference(Reference):
    def __init__(self, case: AtkCase, context: Context) -> None:
        super().__init__(case, context)
        self._name, self._refusal = case.function, ""
        try:
            resolve(case.function, "cpu", context.settings.allow_packages)
        except Unsupported as error:
            # Many names are only labels, but some executors evaluate theirs.
            if not _LABEL.fullmatch(case.function):
                raise Unsupported(f"the name {shown(case.function)} is not allowed") from None
            self._name, self._refusal = _WITHHELD, str(error)
        (file,) = case.files
        self._path = context.locate(file)
        with stand_in.installed(), process_state.keeping_flags():
            self._classes = stand_in.registered(_executor(self._path, file.digest).load_for_case())
        if case.api_type not in self._classes:
            raise Unsupported(f"{file.path} registers no class as {shown(case.api_type)}")
        self.source = f"{file.name} {file.digest[:12]}"

    def started(self, data: InputDataset, side: str) -> Compute:
        with self._checked():
            api = self._classes[self.case.api_type](self._task(side))
            api.init_by_input_data(data)

        def compute(data: InputDataset) -> object:
            with self._checked():
                return api(data, with_output=True)

        return compute

    def adapt(self, data: InputDataset) -> list[str | None] | None:
        kind = self._classes.get(self.case.adapter or "")
        if kind is None or not issubclass(kind, stand_in.AclnnBaseApi):
            return None
        OpsDataset.seed_everything()
        with self._checked():
            adapter = kind(self._task(ACLNN_SIDE), None)
            with suppress(stand_in.Converting):
                adapter.init_by_input_data(data)
            layouts: list[str | None] = []
            for key, value in (*enumerate(data.args), *data.kwargs.items()):
                if count := len(InputDataset([value]).tensors()):
                    stated = adapter.get_format(
                        data, **{"index" if isinstance(key, int) else "name": key}
                    )
                    layouts += [
                        getattr(stated, "name", "").removeprefix("ACL_FORMAT_") or None
                    ] * count
        return layouts if any(layouts) else None

    def _task(self, side: str) -> Any:
        case = self.case
        return SimpleNamespace(
            backend=side,
            device_id=self.context.device.index,
            case_config=SimpleNamespace(id=case.number, name=self._name, outputs=case.result),
            call_function=self._call_function,
            output_info_list=[SimpleNamespace()],
        )

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            with needing_packages(self._path), process_state.keeping_flags():
                yield
        except (NameError, AttributeError, KeyError, ValueError, RuntimeError) as error:
            if _WITHHELD in str(error):
                raise Unsupported(self._refusal) from None
            if _NO_NPU.search(str(error)) and not hasattr(torch, "npu"):
                raise Unsupported(f"{self._path} needs an NPU") from error
            raise


def reference_of(case: AtkCase, context: Context) -> Reference:
    """A plugin's reference comes first. Raises Unsupported if the case has no reference here."""
    names = (case.op, case.function)
    if function := next(filter(None, map(plugins.REFERENCES.get, names)), None):
        return PluginReference(case, context, function)
    if case.api_type == FUNCTION:
        return FunctionReference(case, context)
    lack = f"its reference is the executor class {shown(case.api_type)}"
    if not AtkOptions.of(context.settings).atk_executors:
        raise Unsupported(f"{lack}; --atk-executors runs the Python file beside the cases")
    if not case.files:
        raise Unsupported(f"{lack}, and no Python file beside the cases registers it")
    return ExecutorReference(case, context)


@cache
def _executor(path: Path, _digest: str) -> UserFile:
    return UserFile(path, "executor")
