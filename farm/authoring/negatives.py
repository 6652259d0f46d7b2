"""Searching for one call that breaks each check.

Mutants of each example are put to the rules for as long as that example meets a check which
nothing has broken yet. A legal mutant that meets new checks is mutated in its turn.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from farm.authoring.calls import MOST_ELEMENTS, OperatorCall, RuleCheck, RulesVerdict
from farm.authoring.limits import Limit
from farm.authoring.mutations import mutants
from farm.authoring.samples import SMALL, calls_of, completed, samples
from farm.cases.inputs import InputFill
from farm.cases.specs import TensorSpec
from farm.errors import Unsupported
from farm.operators.base import Operator
from farm.operators.status import Stage
from farm.socs import Soc

_ALWAYS = {"WrongZeroDim"} | {
    f"Wrong{side}{part}" for side in ("", "Output") for part in ("Dtype", "Format", "Rank", "Dim")
}
"""Mistakes that get a row each, even where one check refuses several of them."""


def find_negatives(
    kind: type[Operator], limits: Sequence[Limit], socs: Sequence[Soc]
) -> list[OperatorCall]:
    """Each is refused on at least one of the SoCs."""
    search = _NegativeSearch(socs)
    examples = samples(kind, *SMALL, socs)
    for limit in limits:
        if limit.past and (at := completed(limit.at, socs)):
            search.consider(replace(limit.past, name="PastLimit"), at, always=True)
    seeds = [whole for call in examples if (whole := completed(call, socs))]
    if not seeds:
        return []
    for example in kind.counterexamples():
        for call in calls_of(kind, example, socs):
            search.consider(call, seeds[0], any_size=True)
    at_limits = [completed(limit.at, socs) for limit in limits if limit.past is None]
    search.explore([*seeds, *filter(None, at_limits)])
    for call in examples:
        search.consider(replace(call, name="Refused"), seeds[0])
    return search.found


def _random(call: OperatorCall) -> OperatorCall:
    """`customize` may mend what a negative row gets wrong on purpose."""
    return replace(
        call, inputs=tuple(replace(tensor, fill=InputFill.RANDOM) for tensor in call.inputs)
    )


def _is_modest(call: OperatorCall) -> bool:
    """Says whether two devices of any size can run the call."""
    return call.elements <= MOST_ELEMENTS and call.params.get("rankSize", 1) <= 2


class _NegativeSearch:
    def __init__(self, socs: Sequence[Soc]) -> None:
        self.found: list[OperatorCall] = []
        self._socs = socs
        self._broken: set[tuple[Soc, RuleCheck]] = set()
        self._met: set[tuple[Soc, RuleCheck]] = set()
        self._mistakes: set[str] = set()

    def explore(self, seeds: Sequence[OperatorCall]) -> None:
        modes = list({seed.name: seed.params for seed in seeds}.values())
        queue = deque(seeds)
        for seed in seeds:
            self._met |= _met(self._verdicts(seed))
        while queue:
            seed = queue.popleft()
            verdicts = self._verdicts(seed)
            if _met(verdicts) <= self._broken:
                continue
            for mutant in mutants(seed, [*_settings(verdicts), *modes]):
                met = self.consider(mutant, seed)
                if not met <= self._met and (whole := completed(_random(mutant), self._socs)):
                    self._met |= met
                    queue.append(replace(whole, name=seed.name))

    def consider(
        self,
        call: OperatorCall,
        seed: OperatorCall,
        *,
        always: bool = False,
        any_size: bool = False,
    ) -> set[tuple[Soc, RuleCheck]]:
        """Keeps the call if it is refused in a new way. Gives the checks that it met."""
        call = _random(call)
        verdicts = self._verdicts(call)
        broken = {(soc, verdict.broken) for soc, verdict in verdicts.items() if verdict.broken}
        wanted = call.name in _ALWAYS and call.name not in self._mistakes
        by_shape = any(check.stage is not Stage.CREATE for _, check in broken)
        if not broken <= self._broken or ((always or wanted) and by_shape):
            whole = replace(call, outputs=_outputs(call, verdicts, seed))
            if any_size or _is_modest(whole):
                self._broken |= broken
                self._mistakes.update([call.name] if by_shape else [])
                self.found.append(replace(whole, name=f"{seed.name}_{call.name}"))
        return _met(verdicts)

    def _verdicts(self, call: OperatorCall) -> dict[Soc, RulesVerdict]:
        try:
            return {soc: call.verdict(soc) for soc in self._socs}
        except Unsupported:
            return {}


def _met(verdicts: Mapping[Soc, RulesVerdict]) -> set[tuple[Soc, RuleCheck]]:
    return {(soc, check) for soc, verdict in verdicts.items() for check in verdict.applied}


def _settings(verdicts: Mapping[Soc, RulesVerdict]) -> Iterator[dict[str, Any]]:
    for verdict in verdicts.values():
        if verdict.operator:
            yield verdict.operator.model_dump(by_alias=True, exclude={"soc", "promoted"})


def _outputs(
    call: OperatorCall, verdicts: Mapping[Soc, RulesVerdict], seed: OperatorCall
) -> tuple[TensorSpec, ...]:
    """A row that stops before its outputs are used still has to declare some."""
    inferred = [verdict.inferred for verdict in verdicts.values()]
    return next(specs for specs in (call.outputs, *inferred, seed.outputs) if specs is not None)
