"""The two instruction logs of a unit. They share one grammar, in three generations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from farm.errors import FarmError
from farm.formats.simulator.logs.lines import Log

ISSUE_LOG = "instr_popped_log.dump"
COMPLETION_LOG = "instr_log.dump"

_INSTRUCTION = re.compile(
    r"\s*(?:\[info\]\s*)?\[(\d{1,18})\]\s*\(PC: ?0x([0-9a-fA-F]{1,16})\)\s*(\w+)\s*:\s*"
    r"\(Binary: ?([^)]*)\)\s*(?:\(ID: ?(\d{1,18})\)\s*)?([A-Za-z_][\w.]*)(.*)",
    re.ASCII,
)
_BEGINNING = re.compile(r"\s*(?:\[info\]\s*)?\[\d+\]\s*\(PC")
_TRAILER = re.compile(r"\+core: .{0,40}?start: (\d{1,18}), tick: (\d{1,18}),", re.ASCII)
_DTYPE = re.compile(r"[dD]type: ?(\w{1,16})", re.ASCII)

_MOST_MNEMONICS = 4096
_LONGEST_WORD = 128


class Instruction(NamedTuple):
    """One line. Its cycle is that of the issue or the completion, as the log is."""

    cycle: int
    pc: int
    id: int | None
    """Only A5 logs have one."""
    pipe: str
    mnemonic: str
    operands: str
    binary: str

    @property
    def dtype(self) -> str | None:
        found = _DTYPE.search(self.operands)
        return found[1] if found else None


@dataclass
class InstructionLog(Log):
    task_cycles: int | None = None
    """The cycles in the trailers that have been read so far. Each trailer ends one kernel."""
    kernels: int = 0
    _mnemonics: set[str] = field(default_factory=set)

    def __iter__(self) -> Iterator[Instruction]:
        self.task_cycles, self.kernels = None, 0
        for number, line in self.lines():
            found = _INSTRUCTION.match(line)
            if not found or line.count("(PC") > 1:  # A cut line may have run into the next.
                self._read_other(number, line)
                continue
            cycle, pc, pipe, binary, id_, mnemonic, operands = found.groups()
            if mnemonic in self._mnemonics or self._admit(number, line, mnemonic):
                numbered = int(id_) if id_ else None
                yield Instruction(
                    int(cycle), int(pc, 16), numbered, pipe, mnemonic, operands, binary
                )

    def _admit(self, number: int, line: str, mnemonic: str) -> bool:
        """A new mnemonic is taken, unless the file ends in the middle of a known one."""
        cut = line.endswith(mnemonic) and any(each.startswith(mnemonic) for each in self._mnemonics)
        if cut or len(mnemonic) > _LONGEST_WORD:
            self.pass_over(number, cut=cut)
            return False
        self._mnemonics.add(mnemonic)
        if len(self._mnemonics) > _MOST_MNEMONICS:
            raise FarmError(f"{self.path}:{number}: more than {_MOST_MNEMONICS} mnemonics")
        return True

    def _read_other(self, number: int, line: str) -> None:
        if trailer := _TRAILER.search(line):
            self.task_cycles = (self.task_cycles or 0) + int(trailer[2]) - int(trailer[1])
            self.kernels += 1
        elif line.strip():
            self.pass_over(number, cut=bool(_BEGINNING.match(line)) or not line.endswith("\n"))


@dataclass
class Unit:
    """One vector or cube core, such as `core0.veccore0`."""

    name: str
    issues: InstructionLog | None = None
    completions: InstructionLog | None = None

    @property
    def logs(self) -> list[InstructionLog]:
        return [log for log in (self.issues, self.completions) if log]


def find_units(folder: Path) -> list[Unit]:
    """Finds the units with an instruction log anywhere below `folder`.

    Idle units leave empty files.
    """
    units: dict[str, Unit] = {}
    for ending, role in ((ISSUE_LOG, "issues"), (COMPLETION_LOG, "completions")):
        for path in folder.rglob(f"*{ending}"):
            if path.is_file() and path.stat().st_size:
                name = str(path.relative_to(folder)).removesuffix(ending).rstrip("._/")
                setattr(units.setdefault(name, Unit(name)), role, InstructionLog(path))
    return [units[name] for name in sorted(units)]
