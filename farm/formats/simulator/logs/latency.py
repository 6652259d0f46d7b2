"""Each mnemonic's latency, from issue to completion, beside what its chip should take."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from farm.errors import FarmError
from farm.formats.simulator.logs.histogram import Histogram
from farm.formats.simulator.logs.instructions import COMPLETION_LOG, ISSUE_LOG, Unit
from farm.formats.simulator.logs.pairing import LineForm, spans

Ranges = Mapping[str, tuple[int, int]]
"""The least and most cycles, by `MNEMONIC` or `MNEMONIC DTYPE` in upper case."""

_REPEATED = "RV_SEND"
"""It is logged several times under one id, and not equally often in the two logs."""

_log = logging.getLogger(__name__)


@dataclass
class Latencies:
    by_form: dict[LineForm, Histogram] = field(default_factory=lambda: defaultdict(Histogram))
    unpaired: int = 0
    chip: str = "a2a3"
    """The chip, as far as the lines tell. Only A5 numbers its instructions."""

    def records(self, expected: Ranges) -> list[dict[str, Any]]:
        forms = defaultdict(list)
        for form in self.by_form:
            forms[form.mnemonic].append(form)
        return [self._record(mnemonic, forms[mnemonic], expected) for mnemonic in sorted(forms)]

    def _record(self, mnemonic: str, forms: list[LineForm], expected: Ranges) -> dict[str, Any]:
        overall = Histogram()
        by_entry: dict[str, Histogram] = defaultdict(Histogram)
        for form in forms:
            overall.merge(self.by_form[form])
            for entry in (f"{mnemonic} {form.dtype}".upper(), mnemonic.upper()):
                if entry in expected:
                    by_entry[entry].merge(self.by_form[form])
                    break
        checks = [
            expected[entry][0] <= seen.median <= expected[entry][1]
            for entry, seen in by_entry.items()
        ]
        ranges = (_range(*expected[entry]) + entry[len(mnemonic) :] for entry in by_entry)
        return {
            "mnemonic": mnemonic,
            "pipe": ",".join(sorted({form.pipe for form in forms})),
            "paired": overall.count,
            "median_latency": overall.median,
            "min_latency": overall.least,
            "max_latency": overall.most,
            "expected": ", ".join(sorted(ranges)) or None,
            "in_range": all(checks) if checks else None,
        }


def measure(units: Sequence[Unit]) -> Latencies:
    latencies = Latencies()
    for unit in with_both_logs(units, "latency"):
        for form, id_, _, issue, completion in spans(unit):
            if id_ is not None:
                latencies.chip = "a5"
            if form.mnemonic == _REPEATED:
                continue
            if issue is None or completion is None:
                latencies.unpaired += 1
            else:
                latencies.by_form[form].add(completion - issue)
    return latencies


def with_both_logs(units: Sequence[Unit], purpose: str) -> list[Unit]:
    """Warns of the units that have only one log, and refuses if all are so."""
    whole = [unit for unit in units if unit.issues and unit.completions]
    for unit in units:
        if len(unit.logs) == 1:
            missing = COMPLETION_LOG if unit.issues else ISSUE_LOG
            problem = (
                f"{unit.logs[0].path}: {purpose} needs both instruction logs, "
                f"and this unit's {missing} is missing or empty"
            )
            if not whole:
                raise FarmError(problem)
            _log.warning("%s", problem)
    return whole


def _range(least: int, most: int) -> str:
    return str(least) if least == most else f"{least}-{most}"
