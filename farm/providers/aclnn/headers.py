"""The C parameters of aclnn's operators. Only the headers describe them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

TENSOR, TENSORS = "aclTensor*", "aclTensorList*"
SCALAR, SCALARS = "aclScalar*", "aclScalarList*"

_IGNORED = re.compile(r"/\*.*?\*/|//[^\n]*|\[\[.*?\]\]", re.DOTALL)
_DECLARATION = re.compile(r"\baclnnStatus\s+(aclnn\w+)GetWorkspaceSize\s*\(([^()]*)\)")
_LAST_TWO = ["uint64_t*", "aclOpExecutor**"]
_OUTPUT_NAME = re.compile(r"(^out|^output|Out|Output)(Optional)?$")
_GRADIENT_OR_RESULT_INPUTS = ("gradOutput", "gradOut", "grad_output", "attentionOut")


class CParameter(NamedTuple):
    type: str
    """Without `const` and spaces, as in `aclTensor*`."""
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def takes_tensors(self) -> bool:
        return self.type in (TENSOR, TENSORS)

    @property
    def is_optional(self) -> bool:
        return self.type.endswith("*") and self.name.endswith("Optional")

    @property
    def is_in_place(self) -> bool:
        return self.takes_tensors and self.name.removesuffix("Optional").endswith("Ref")


class Prototype(NamedTuple):
    api: str
    parameters: tuple[CParameter, ...]
    """Of the first phase, without the workspace size and the executor."""

    def __str__(self) -> str:
        return f"{self.api}({', '.join(map(str, self.parameters))})"

    @property
    def named_outputs(self) -> list[CParameter]:
        """Headers do not mark outputs, so this goes by the parameters' names, as TTK does."""
        tensors = [each for each in self.parameters if each.takes_tensors]
        inputs: tuple[str, ...] = ()
        if re.search("Backward|Grad", self.api):
            inputs = (*_GRADIENT_OR_RESULT_INPUTS, "output", "out")
        return [
            each
            for each in tensors
            if (each.is_in_place or _OUTPUT_NAME.search(each.name))
            and (each.name not in inputs or each is tensors[-1])
        ]


def parse(text: str) -> dict[str, Prototype]:
    found = {}
    for api, listed in _DECLARATION.findall(_IGNORED.sub(" ", text)):
        parameters = [_parameter(each) for each in listed.split(",")]
        if [each.type for each in parameters[-2:]] == _LAST_TWO:
            found[api] = Prototype(api, tuple(parameters[:-2]))
    return found


def read(folders: Iterable[Path]) -> dict[str, Prototype]:
    """Reads every header under the folders. Where two declare an API, the later one wins."""
    found: dict[str, Prototype] = {}
    for folder in folders:
        for path in sorted(filter(Path.is_file, folder.rglob("*.h"))):
            found |= parse(path.read_text(encoding="utf-8", errors="replace"))
    return found


def _parameter(text: str) -> CParameter:
    words = [word for word in re.findall(r"[\w:]+|\S", text.partition("=")[0]) if word != "const"]
    name = words.pop() if len(words) > 1 and words[-1].isidentifier() else ""
    return CParameter("".join(words), name)
