"""An operator's func and perf files, in ATB's 21 columns."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from farm.authoring.calls import OperatorCall, RuleCheck
from farm.authoring.limits import find_limits
from farm.authoring.negatives import find_negatives
from farm.authoring.positives import func_positives, perf_positives
from farm.authoring.samples import SMALL, checks_of
from farm.cases.specs import TensorSpec
from farm.errors import FarmError, Unsupported
from farm.formats.atb.case import COLUMNS
from farm.operators.base import Operator
from farm.operators.status import Ending, Stage
from farm.socs import Soc

Row = dict[str, str]

_WIDEST_PADDING = 60


@dataclass(frozen=True)
class Generated:
    func: list[Row]
    perf: list[Row]
    unreached: list[RuleCheck]
    """Checks for which no negative was found."""


def generate(kind: type[Operator], socs: Sequence[Soc]) -> Generated:
    if not any(kind.examples(*SMALL)):
        raise FarmError(f"{kind.__name__} defines no `examples`, from which rows are derived")
    limits = find_limits(kind, socs)
    positives = func_positives(kind, limits, socs)
    if not positives:
        raise FarmError(f"{kind.__name__} does not exist on {' or '.join(socs)}")
    negatives = find_negatives(kind, limits, socs)
    # A mutant may be legal on another SoC, but nothing says that its result is defined there.
    func = [*_rows(positives, socs, Ending()), *_rows(negatives, socs, Ending(Stage.SETUP))]
    perf = [
        {**row, "CaseName": f"Perf_{row['CaseName']}", "TestType": "Performance"}
        for row in _rows(perf_positives(kind, socs), socs, Ending())
        if row["ExpectedError"] == "NO_ERROR"
    ]
    broken = {check for call in positives + negatives for check in _broken(call, socs).values()}
    return Generated(func, perf, sorted(checks_of(kind, socs).difference(broken)))


def as_text(rows: Sequence[Row]) -> str:
    """Padded so that the columns line up. ATB's runner deletes every space."""
    numbered = [{"CaseNum": str(number), **row} for number, row in enumerate(rows, start=1)]
    lines = [COLUMNS, *([row.get(column, "") for column in COLUMNS] for row in numbered)]
    widths = [min(max(map(len, cells)), _WIDEST_PADDING) for cells in zip(*lines, strict=True)]
    return "".join("|".join(map(str.ljust, cells, widths)).rstrip() + "\n" for cells in lines)


def _broken(call: OperatorCall, socs: Sequence[Soc]) -> dict[Soc, RuleCheck | None]:
    found = {}
    for soc in socs:
        with suppress(Unsupported):
            found[soc] = call.verdict(soc).broken
    return found


def _rows(calls: Iterable[OperatorCall], socs: Sequence[Soc], accepted: Ending) -> Iterator[Row]:
    """One row for the SoCs that agree. Where they do not, each row is named after its own."""
    names: Counter[str] = Counter()
    for call in calls:
        names[call.name] += 1
        name = f"{call.name}_{names[call.name]}" if names[call.name] > 1 else call.name
        groups: dict[Ending, list[Soc]] = defaultdict(list)
        for soc, check in _broken(call, socs).items():
            groups[check.ending if check else accepted].append(soc)
        for ending, group in groups.items():
            suffixes = [soc.removeprefix("Ascend") for soc in group if len(groups) > 1]
            yield _cells(call) | {
                "CaseName": "_".join([call.kind.__name__, name, *suffixes]),
                "SocVersion": ",".join(group),
                "ExpectedError": str(ending),
            }


def _cells(call: OperatorCall) -> Row:
    return {
        "OpName": f"{call.kind.__name__}Operation",
        "OpParam": json.dumps(call.params, separators=(",", ":")),
        **_spec_cells("In", call.specs),
        **_spec_cells("Out", call.outputs or ()),
        "DataGenType": ";".join(tensor.fill for tensor in call.inputs),
        "DataGenRange": ";".join(f"{tensor.low:g},{tensor.high:g}" for tensor in call.inputs),
        "TestType": "Function",
    }


def _spec_cells(side: str, specs: Sequence[TensorSpec]) -> Row:
    return {
        f"{side}Num": str(len(specs)),
        f"{side}DType": ";".join(spec.dtype.atb_name for spec in specs),
        f"{side}Format": ";".join(spec.format.name.lower() for spec in specs),
        f"{side}Shape": ";".join(",".join(map(str, spec.shape)) for spec in specs),
    }
