"""A `custom_operators` entry of a job, and its cases: one for each stage."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field, PositiveFloat, field_validator, model_validator

from farm.cases.identity import case_id
from farm.cases.model import Case, CaseFile, Kind, Source
from farm.enums import StrEnum
from farm.errors import FarmError
from farm.execution.building import snapshot
from farm.execution.building.section import BuildCase, BuildSection
from farm.fields import SectionPath
from farm.settings import Section
from farm.socs import Soc

EXPECTED_SPEEDUPS = {
    "elementwise": (2, 5),
    "reduction": (1.5, 3),
    "matrix": (1.2, 2),
    "fused": (3, 10),
}
"""The speedups that CAKE2 expects on an NPU. They are shown, and never decide a verdict."""

_PRODUCTS = ("vendors", "pybind_lib", "profiling", "build_out")
"""What a build by hand leaves in the operator's folder."""
_BINDING_PRODUCTS = ("ascend_op_pybind/CppExtension/build", "ascend_op_pybind/CppExtension/dist")


class BuildStage(StrEnum):
    ENVIRONMENT = "environment"
    GENERATE = "generate"
    BUILD = "build"
    EVALUATE = "evaluate"

    @property
    def next(self) -> BuildStage | None:
        return dict(pairwise(BuildStage)).get(self)


class Gate(Section):
    rule: Literal["A", "B", "C"] = "A"
    match_rate: float = Field(default=0.9999, gt=0, lt=1)
    """Under rule A, the share of matching elements must be above this."""
    min_speedup: PositiveFloat | None = None
    """The speedup must be above this.

    By default it is 1.5 under rule A, and other rules have no limit.
    """
    tolerance: PositiveFloat | None = None
    """The atol and rtol of rules A and B. By default the dtype sets them."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, value: Any) -> Any:
        given = {"rule": value} if isinstance(value, str) else value
        if not isinstance(given, dict):
            return given
        rule = str(given.get("rule", "A")).upper()
        if rule != "A" and "match_rate" in given:
            raise ValueError("match_rate belongs to rule A")
        return {"min_speedup": 1.5 if rule == "A" else None} | given | {"rule": rule}


class CustomOperatorJob(BuildSection):
    model_config = ConfigDict(populate_by_name=True)

    folder: SectionPath
    name: str = Field(default="", pattern=r"^\w*$")
    """The `<op>` of its files. By default it is taken from `<op>_reference.py`."""
    toolchain: Literal["ascendc", "cpp"] | None = None
    """By default it is ascendc if the folder has an `op_kernel/`."""
    chip: str | None = None
    """The chip to build AscendC for, such as Ascend910B3. By default it is that of the node."""
    operator_class: Literal["elementwise", "reduction", "matrix", "fused"] | None = Field(
        default=None, alias="class"
    )
    gate: Gate = Gate()
    compiler: str | None = None
    """The compiler of the toolchain cpp. By default it is $CXX, or c++."""
    flags: tuple[str, ...] = ("-O3",)
    """The flags of the toolchain cpp."""
    odd_shapes: bool = True
    """If this is set, inputs that are cut to odd sizes are checked too."""
    must_use_kernel: bool = True
    """If this is set, a `ModelNew` fails unless its answer comes through `custom_ops_lib`."""

    @field_validator("chip")
    @classmethod
    def _known_chip(cls, chip: str | None) -> str | None:
        try:
            return chip and Soc.of_chip(chip.replace(" ", "")) and chip.replace(" ", "")
        except FarmError as error:
            raise ValueError(str(error)) from error

    @property
    def project(self) -> str:
        """Returns the AscendC project's name: `layer_norm` gives `LayerNormCustom`."""
        return re.sub(r"(?:^|_+)(.)", lambda start: start[1].upper(), f"{self.name}_custom")

    def cases(self, source: Source, folder: Path) -> list[Case]:
        tree = folder / self.folder.expanduser()
        if not tree.is_dir():
            raise FarmError(f"{source.path}: the operator's folder {tree} does not exist")
        name = self.name or _only_operator(tree, source)
        for needed in (f"{name}_reference.py", f"{name}_custom.py"):
            if not (tree / needed).is_file():
                raise FarmError(f"{source.path}: {tree} has no {needed}")
        has_kernel = any(tree.glob("op_kernel/")) or any(tree.glob("*/op_kernel/"))
        toolchain = self.toolchain or ("ascendc" if has_kernel else "cpp")
        job = self.anchored(folder).model_copy(update={"name": name, "toolchain": toolchain})
        products = (*_PRODUCTS, f"{job.project}/build_out", *_BINDING_PRODUCTS)
        sources = snapshot.pack(tree, job.cache, products=products)
        return [StageCase.of(job, Step(), source, 1, sources)]


def _only_operator(tree: Path, source: Source) -> str:
    names = sorted(path.name.removesuffix("_reference.py") for path in tree.glob("*_reference.py"))
    if not names:
        raise FarmError(f"{source.path}: {tree} has no <op>_reference.py")
    if len(names) > 1:
        raise FarmError(f"{source.path}: {tree} holds {', '.join(names)}; choose one with `name`")
    if not re.fullmatch(r"\w+", names[0]):
        raise FarmError(f"{source.path}: an operator's name has only letters, digits and _")
    return names[0]


class Step(Section):
    """How far a job has come."""

    stage: BuildStage = BuildStage.ENVIRONMENT
    entry: int | None = None
    """Which of the cases in `test_cases.py` to evaluate. It is None where `get_inputs` is used."""
    title: str = ""
    """That entry's name."""
    inputs: str = ""
    """A description of the inputs. A change in it starts a new history."""
    blocked_by: BuildStage | None = None
    """An earlier stage that did not pass."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StageCase(BuildCase):
    format: ClassVar[str] = "custom-operator"

    job: CustomOperatorJob
    step: Step

    @classmethod
    def of(
        cls, job: CustomOperatorJob, step: Step, source: Source, line: int, sources: CaseFile
    ) -> StageCase:
        return cls(
            source=source,
            line=line,
            part=f"{job.name}/{step.stage}" + ("" if step.entry is None else f"/{step.entry}"),
            case_id=case_id(cls.format, job.name, job.toolchain, step.stage, step.inputs),
            name=f"{job.name} {step.stage} {step.title}".strip(),
            op=job.name,
            kind=Kind.PERF if step.stage is BuildStage.EVALUATE else Kind.FUNC,
            files=(sources,),
            job=job,
            step=step,
        )

    def then(self, step: Step) -> StageCase:
        return self.of(self.job, step, self.source, self.line, self.sources)

    def definition(self) -> dict[str, Any]:
        job = self.job.model_dump(mode="json", exclude_unset=True)
        return {"job": job, "step": self.step.model_dump(mode="json")}

    @property
    def soc(self) -> Soc | None:
        return Soc.of_chip(self.job.chip) if self.job.chip else None

    @property
    def params(self) -> dict[str, Any]:
        return {"stage": self.step.stage.value}

    @property
    def provider(self) -> str:
        return f"custom-{self.job.toolchain}"

    @property
    def on_host(self) -> bool:
        runs_kernel = self.step.stage is BuildStage.EVALUATE and not self.step.blocked_by
        return self.job.toolchain == "cpp" or not runs_kernel
