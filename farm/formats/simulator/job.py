"""A `simulator` entry of a job, and its cases: one build for each test, then its GoogleTests."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from farm.cases.identity import case_id
from farm.cases.model import Case, CaseFile, Source
from farm.errors import FarmError
from farm.execution.building import snapshot
from farm.execution.building.section import BuildCase, BuildSection
from farm.fields import OneOrMore, SectionPath
from farm.files.text import read_bytes
from farm.registry import unknown
from farm.settings import Section
from farm.socs import Soc

# run_st.py takes any other name for a5, and then builds its tests against the wrong model.
_VERSIONS = ("a3", "a5", "a6", "a6r2", "kirin9030", "kirin9050", "kirinX90", "kirinDev0000")
_ALIASES = {"a2": "a3", "910b": "a3", "910b1": "a3", "950": "a5", "910_9599": "a5"}
_FAMILIES = {"a3": Soc.ASCEND_910B, "a5": Soc.ASCEND_950}


class ChosenTest(Section):
    """One folder under `testcase/`, which is built into one program."""

    name: str
    filter: OneOrMore[str] = ()
    """GoogleTest filters. A case runs if any of them selects it."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("name")
    @classmethod
    def _plain(cls, name: str) -> str:
        if name.startswith("comm/"):
            raise ValueError("comm/ tests need mpirun and several cards, and are not supported")
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} is not the name of a folder under testcase/")
        return name


class SimulatorJob(BuildSection):
    checkout: SectionPath
    mode: Literal["sim", "npu", "cpu"]
    soc: str | None = None
    """The name that run_st.py's -v takes, or the family's name. CPU mode needs none."""
    tests: Annotated[OneOrMore[ChosenTest], Field(min_length=1)]
    filter: OneOrMore[str] = ("*",)
    """This filter applies to the tests that have none of their own."""
    arguments: tuple[str, ...] = ()
    """Further arguments for run_st.py or run_cpu.py, such as `-d` or `--enable-bf16`."""
    compiler: str | None = None
    """The compiler of CPU mode. By default it is $CXX, or the script's own choice."""
    keep_logs_mb: NonNegativeFloat = 16
    """How much of the simulator's logs is kept for each GoogleTest case."""

    @field_validator("soc", mode="before")
    @classmethod
    def _version(cls, name: object) -> str | None:
        if name is None:
            return None
        key = str(name).strip().lower().removeprefix("ascend")
        if version := (_ALIASES | {each.lower(): each for each in _VERSIONS}).get(key):
            return version
        raise ValueError(str(unknown("SoC", str(name), [*_VERSIONS, *_FAMILIES.values()])))

    @model_validator(mode="after")
    def _consistent(self) -> SimulatorJob:
        if self.mode != "cpu" and not self.soc:
            raise ValueError(f"{self.mode} mode needs a soc, such as a5")
        if self.mode == "npu" and self.soc not in _FAMILIES:
            raise ValueError(f"npu mode runs on {' and '.join(_FAMILIES)} only")
        if len({test.name for test in self.tests}) < len(self.tests):
            raise ValueError("a test is named twice; name it once, with a list of filters")
        return self

    @property
    def script(self) -> Path:
        """Returns the checkout's own launcher, relative to it."""
        return Path("tests/run_cpu.py" if self.mode == "cpu" else "tests/script/run_st.py")

    @property
    def project(self) -> Path:
        """Returns where the launcher finds `testcase/` and makes `build/`, relative to the
        checkout.
        """
        if self.mode == "cpu":
            return Path("tests/cpu/st")
        return Path("tests/npu", "a2a3" if self.soc == "a3" else str(self.soc), "src/st")

    def cases(self, source: Source, folder: Path) -> list[Case]:
        checkout = folder / self.checkout.expanduser()
        if not checkout.is_dir():
            raise FarmError(f"{source.path}: the checkout {checkout} is not a folder")
        if not (checkout / self.script).is_file():
            raise FarmError(f"{source.path}: {checkout} has no {self.script}; is it pto-isa?")
        if self.mode != "cpu" and str(self.soc).encode() not in read_bytes(checkout / self.script):
            raise FarmError(f"{source.path}: {checkout / self.script} does not know {self.soc}")
        known = sorted(path.name for path in (checkout / self.project).glob("testcase/*/"))
        for test in self.tests:
            # Newer SoCs borrow tests from other trees, so only their launcher can tell.
            if test.name not in known and (self.mode == "cpu" or self.soc in _FAMILIES):
                problem = unknown("test", test.name, known) if known else "there is no testcase/"
                raise FarmError(f"{source.path}: in {checkout / self.project}, {problem}")
        job = self.anchored(folder)
        sources = snapshot.pack(checkout, job.cache)
        return [
            SimulatorCase.of(job.model_copy(update={"tests": (test,)}), None, source, 1, sources)
            for test in self.tests
        ]


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulatorCase(BuildCase):
    format: ClassVar[str] = "simulator"

    job: SimulatorJob
    """The job, with this case's test alone."""
    gtest: str | None
    """This is `Suite.case`, or None for the build."""

    @classmethod
    def of(
        cls, job: SimulatorJob, gtest: str | None, source: Source, line: int, sources: CaseFile
    ) -> SimulatorCase:
        test = job.tests[0].name
        return cls(
            source=source,
            line=line,
            part=f"{test}/{gtest or 'build'}",
            case_id=case_id(cls.format, job.mode, job.soc, job.arguments, test, gtest),
            name=gtest or f"{test} build",
            op=test,
            files=(sources,),
            job=job,
            gtest=gtest,
        )

    def of_gtest(self, name: str) -> SimulatorCase:
        return self.of(self.job, name, self.source, self.line, self.sources)

    def definition(self) -> dict[str, Any]:
        return {"job": self.job.model_dump(mode="json"), "gtest": self.gtest}

    @property
    def soc(self) -> Soc | None:
        return _FAMILIES.get(self.job.soc or "")

    @property
    def params(self) -> dict[str, Any]:
        return {"mode": self.job.mode, "soc": self.job.soc}

    @property
    def provider(self) -> str:
        return f"pto-{self.job.mode}"

    @property
    def on_host(self) -> bool:
        return self.job.mode != "npu" or self.gtest is None
