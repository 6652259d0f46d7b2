"""Everything that the logs say of one instruction."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from farm.formats.simulator.logs.gaps import dependencies
from farm.formats.simulator.logs.instructions import Instruction, Unit
from farm.formats.simulator.logs.pairing import spans

MOST_EXECUTIONS = 1000


def executions(unit: Unit, wanted: Callable[[Instruction], bool]) -> Iterator[dict[str, Any]]:
    """Yields one record for each time that a wanted instruction ran.

    Ids can repeat within a log.
    """
    operands: dict[object, str] = {}
    for log in unit.logs:
        for line in islice(filter(wanted, log), MOST_EXECUTIONS):
            operands[log is unit.completions, line.id, line.pc, line.cycle] = line.operands
    found = list(islice(spans(unit, wanted), MOST_EXECUTIONS))
    producers = _producers(unit, wanted) if found else {}
    for form, id_, pc, issue, done in sorted(found, key=lambda s: s.issue or s.completion or 0):
        text = operands.get((True, id_, pc, done)) or operands.get((False, id_, pc, issue), "")
        yield {
            "unit": unit.name,
            "id": id_,
            "pc": f"{pc:#x}",
            "pipe": form.pipe,
            "mnemonic": form.mnemonic,
            "issue": issue,
            "completion": done,
            "latency": None if issue is None or done is None else done - issue,
            "producers": "; ".join(producers.get((id_, pc, issue), ())) or None,
            "operands": text.strip(" ,"),
        }


def _producers(unit: Unit, wanted: Callable[[Instruction], bool]) -> dict[object, list[str]]:
    found: dict[object, list[str]] = {}
    all_of_them = dependencies(unit.issues) if unit.issues else ()
    for each in islice((d for d in all_of_them if wanted(d.consumer)), 4 * MOST_EXECUTIONS):
        producer, consumer = each
        text = f"{producer.mnemonic} {producer.id}, issue gap {each.issue_gap}"
        found.setdefault((consumer.id, consumer.pc, consumer.cycle), []).append(text)
    return found
