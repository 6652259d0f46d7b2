"""Reusing an earlier verdict for outputs that have the same bits, so that no golden is computed."""

import hashlib
import json
import platform
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

import farm
from farm.execution.evidence import Evidence, Round
from farm.execution.variation import OWN, Variation
from farm.execution.workload import Goldens, Workload
from farm.outcome import Accuracy, Outcome, Status
from farm.precision import methods
from farm.precision.judging import hash_of_bits
from farm.precision.pairs import is_dense
from farm.settings import effects


class _Pass(BaseModel):
    variation: Variation
    outputs: str
    """The hash of their shapes, dtypes and bits."""
    accuracy: Accuracy | None


class _Verdict(BaseModel):
    """What a trial that passed has shown."""

    basis: str
    """The hash of all that it rests on, apart from the outputs."""
    passes: list[_Pass] = []
    telling: Variation | None = None
    other: Variation | None = None
    notes: list[str] = []


def evidence_for(workload: Workload) -> Evidence | None:
    """Returns None if the case has nothing to compare."""
    context, case = workload.context, workload.case
    settings = context.settings
    if settings.golden_mode == "Disable":
        return None
    earlier = context.earlier_verdicts.get(case.row_id)
    if (
        earlier is not None
        and case.ranks == 1
        and not (settings.third_party or settings.dump.roles)
        and (settings.compare is None or methods.is_built_in(settings.compare))
        and (outline := workload.outline_of_goldens())
    ):
        return ReusingEvidence(workload, outline, earlier)
    goldens = workload.goldens()
    return Evidence(workload, goldens) if goldens else None


def code_hash(plugins: Iterable[Path]) -> str:
    """Covers the farm's generators, references, methods and guards, and what they run on."""
    versions = [torch.__version__, np.__version__, metadata.version("ml_dtypes")]
    digest = hashlib.sha256(repr([*versions, platform.machine()]).encode())
    for path in [*sorted(Path(farm.__file__).parent.rglob("*.py")), *plugins]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


class ReusingEvidence(Evidence):
    """Computes a round's goldens only for an output that did not pass in the earlier trial.

    Until then, the round holds their outline.
    """

    def __init__(self, workload: Workload, outline: Goldens, earlier: str) -> None:
        self._outline = outline
        self._verdict = _Verdict(basis=_basis(workload, outline))
        self._earlier = _parsed(earlier, self._verdict.basis)
        self._computed: dict[Variation, Goldens] = {}
        super().__init__(workload, outline)
        if not self._earlier:  # An error of the reference then shows before the kernel runs.
            self.goldens_of(self.own)

    def goldens_of(self, given: Round) -> Goldens:
        if given.goldens is not self._outline:
            return given.goldens
        if given.variation not in self._computed:
            with self.using(given.variation):
                goldens = self._workload.goldens()
            assert goldens
            self._computed[given.variation] = goldens
        return self._computed[given.variation]

    def reused_or(
        self, judge: Callable[[], Outcome], given: Round, outputs: Sequence[Tensor]
    ) -> Outcome:
        if not all(map(is_dense, outputs)):
            return judge()
        layout = repr([(tuple(each.shape), each.dtype) for each in outputs])
        bits = hashlib.sha256((layout + hash_of_bits(outputs)).encode()).hexdigest()
        known = [*self._verdict.passes, *(self._earlier.passes if self._earlier else ())]
        same = next((p for p in known if (p.variation, p.outputs) == (given.variation, bits)), None)
        outcome = Outcome(Status.PASSED, accuracy=same.accuracy) if same else judge()
        if outcome.status is Status.PASSED and same not in self._verdict.passes:
            passed = _Pass(variation=given.variation, outputs=bits, accuracy=outcome.accuracy)
            self._verdict.passes.append(passed)
        return outcome

    def telling_round(self, outputs: Sequence[Tensor]) -> Round | None:
        notes = self._workload.notes
        before = len(notes)
        if self._earlier and OWN not in self._scales:
            found = self._deferred(self._earlier.telling)
            notes += self._earlier.notes
        else:
            found = super().telling_round(outputs)
        self._verdict.telling, self._verdict.notes = found and found.variation, notes[before:]
        return found

    def other_round(self) -> Round | None:
        found = self._deferred(self._earlier.other) if self._earlier else super().other_round()
        self._verdict.other = found and found.variation
        return found

    @property
    def is_reused(self) -> bool:
        return not self._computed

    def reusable_verdict(self) -> str:
        return self._verdict.model_dump_json(exclude_defaults=True)

    def _deferred(self, variation: Variation | None) -> Round | None:
        return variation and Round(variation, self._outline)


def _basis(workload: Workload, outline: Goldens) -> str:
    """The inputs follow from the case, the seed and the code, so their bits need no hashing."""
    case, context = workload.case, workload.context
    neutral = {name for name, each in effects(type(context.settings)) if each.may_change_on_resume}
    parts = [
        context.code_hash,
        context.settings.model_dump(exclude=neutral),
        context.soc,
        outline.source,
        case.case_id,
        case.kind,
        case.definition(),
        [file.digest for file in case.files],
    ]
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


def _parsed(text: str, basis: str) -> _Verdict | None:
    try:
        verdict = _Verdict.model_validate_json(text)
    except ValidationError:  # There is none, or another version of the farm wrote it.
        return None
    return verdict if verdict.basis == basis else None
