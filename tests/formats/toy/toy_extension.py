"""A format and a measure from outside the farm. A case is a folder named `<case>.toy`."""

from dataclasses import dataclass, replace
from typing import ClassVar

from farm.cases.identity import case_id
from farm.cases.model import Case
from farm.formats.base import FORMATS, Corpus, Format
from farm.measures import Measure, measure
from farm.settings import FormatOptions

measure(Measure("throughput", "items_per_s", "items/s", "exact", higher_is_better=True))


@dataclass(frozen=True, slots=True, kw_only=True)
class ToyCase(Case):
    format: ClassVar[str] = "toy"
    length: int

    def definition(self):
        return {"name": self.name, "length": self.length}


class ToyOptions(FormatOptions):
    toy_rate: float = 1


class ToyFormat(Format):
    options = ToyOptions

    def claims(self, path):
        return path.suffix == ".toy" and path.is_dir()

    def read(self, offered, settings):
        length = int((offered.path / "length").read_text())
        return Corpus([self.restore({"name": offered.path.stem, "length": length}, offered.source)])

    def restore(self, definition, source, line=1, locate=None):
        identity = case_id("toy", definition["length"])
        return ToyCase(source=source, line=line, case_id=identity, op="double", **definition)

    def run(self, case, context):
        rate = ToyOptions.of(context.settings).toy_rate
        return replace(super().run(case, context), measures={"items_per_s": rate})

    def workload(self, case, context):
        from toy_workload import ToyWorkload

        return ToyWorkload(case, context)


FORMATS.add("toy", ToyFormat())
