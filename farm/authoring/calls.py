"""A call of an operator, and what the rules say of it without running it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from farm.cases.inputs import Input
from farm.cases.specs import TensorSpec
from farm.operators import rules
from farm.operators.base import Collective, Operator
from farm.operators.checks import Refusal, recording
from farm.operators.status import Code, Ending, Stage
from farm.socs import Soc

MOST_ELEMENTS = 1 << 25
"""The most elements in a generated row's inputs and outputs together."""


class RuleCheck(NamedTuple):
    stage: Stage
    code: Code
    rule: str

    @property
    def ending(self) -> Ending:
        return Ending(self.stage, self.code)


@dataclass
class RulesVerdict:
    """What the rules say of a call. The fields are filled in as far as the call got."""

    broken: RuleCheck | None = None
    reason: str = ""
    """The broken rule, with any detail."""
    applied: list[RuleCheck] = field(default_factory=list)
    operator: Operator | None = None
    inputs: tuple[Input, ...] = ()
    """The inputs, with the specs that `customize` really gives them."""
    inferred: tuple[TensorSpec, ...] | None = None


@dataclass(frozen=True)
class OperatorCall:
    kind: type[Operator]
    params: Mapping[str, Any]
    inputs: tuple[Input, ...]
    outputs: tuple[TensorSpec, ...] | None = None
    """None leaves them to inference."""
    name: str = field(default="", compare=False)

    @property
    def specs(self) -> list[TensorSpec]:
        return [tensor.spec for tensor in self.inputs]

    @property
    def elements(self) -> int:
        return sum(spec.elements for spec in (*self.specs, *(self.outputs or ())))

    def verdict(self, soc: Soc, until: Stage | None = None) -> RulesVerdict:
        """Applies stages C, I and S, or those up to `until`.

        Raises Unsupported for a mode without rules.
        """
        verdict = RulesVerdict()
        with recording() as record:
            for stage in (Stage.CREATE, Stage.INFER, Stage.SETUP):
                known = len(record)
                try:
                    self._take(stage, soc, verdict)
                except Refusal as refusal:
                    verdict.broken = RuleCheck(stage, refusal.code, refusal.rule)
                    verdict.reason = str(refusal)
                verdict.applied += [
                    RuleCheck(stage, record[rule], rule) for rule in [*record][known:]
                ]
                if verdict.broken or stage is until:
                    break
        return verdict

    def _take(self, stage: Stage, soc: Soc, verdict: RulesVerdict) -> None:
        op = verdict.operator
        if op is None:
            verdict.operator = rules.create(self.kind, self._params_as_run, soc)
        elif stage is Stage.INFER:
            verdict.inputs = tuple(rules.customized(op, self.inputs))
            verdict.inferred = tuple(rules.infer(op, [tensor.spec for tensor in verdict.inputs]))
        else:
            outputs = verdict.inferred if self.outputs is None else self.outputs
            rules.setup(op, [tensor.spec for tensor in verdict.inputs], outputs or ())

    @property
    def _params_as_run(self) -> Mapping[str, Any]:
        """A sweep gives each process of a collective its own rank, unless the row's is negative."""
        match self.params:
            case {"rank": int(rank), "rankSize": int(size)} if rank >= 0 and size > 1:
                if issubclass(self.kind, Collective):
                    return {**self.params, "rank": 0}
        return self.params
