"""Routing tokens to the experts of a mixture: GroupTopk, FusedAddTopkDiv and Gating."""

from collections.abc import Iterator, Sequence

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, SIZE, require, require_910b, require_shapes
from farm.operators.nz import round_up
from farm.operators.signature import BF16, F16, F32, I32, I64, Signature, takes
from farm.operators.slicing import Mover
from farm.operators.values import defined_if, integers_for, uniform_for
from farm.precision.rule import PrecisionType
from farm.socs import Soc
from farm.tensors.draws import Draws


@operator
class GroupTopk(Mover):
    """Keeps each token's k best groups of experts, and zeros the others."""

    group_num: int = 1
    k: int
    group_multi_flag: int = 0
    n: int = 1

    def check_params(self) -> None:
        require_910b(self.soc)
        require(1 <= self.k <= self.group_num, PARAM, "k is in [1, groupNum]")
        require(self.group_multi_flag in (0, 1), PARAM, "groupMultiFlag is 0 or 1")
        require(self._summed > 0, PARAM, "with groupMultiFlag 1, n is positive")

    @property
    def _summed(self) -> int:
        return self.n if self.group_multi_flag else 1

    def signatures(self) -> list[Signature]:
        return [takes(dtype, I32).gives(dtype) for dtype in (F16, BF16)]

    def infer(self, x: TensorSpec, counting: TensorSpec) -> list[Shape]:
        require((x.rank, counting.rank) == (2, 1), DIM_NUM, "x has rank 2 and idxArr rank 1")
        experts = x.shape[1]
        require(self.group_num * self._summed <= experts, PARAM, "each group has n experts or more")
        require(experts % self.group_num == 0, PARAM, "groupNum divides the experts")
        require(counting.elements == 1024, DIM, "idxArr has 1024 elements")
        require(experts <= 1024, DIM, "there are at most 1024 experts")
        return [x.shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        return {0: uniform_for(inputs[0], 0, 1, draws), 1: torch.arange(1024, dtype=torch.int32)}

    def compute(self, x: Tensor, counting: Tensor) -> list[Tensor]:
        groups = x.unflatten(1, (self.group_num, -1))
        return [_best_groups(groups, groups.float().topk(self._summed).values.sum(-1), self.k)]

    @property
    def aliases(self) -> dict[int, int]:
        return {0: 0}

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        shapes = [(rows, min(round_up(width), 1024)), (1024,)]
        yield Example("ByMaximum", {"groupNum": 8, "k": 3}, shapes)
        yield Example("BySum", {"groupNum": 8, "k": 3, "groupMultiFlag": 1, "n": 2}, shapes)


@operator
class FusedAddTopkDiv(Operator):
    """Picks k experts from the best groups by biased sigmoid, and weighs them without the bias.

    The maths is in float32 even as the reference: where the sigmoid saturates decides the result.
    """

    group_num: int = 1
    group_topk: int = 1
    n: int = 1
    k: int = 1
    activation_type: int = 8
    is_norm: bool = True
    scale: float = 1.0
    enable_expert_mapping: bool = False

    def check_params(self) -> None:
        require(1 <= self.group_topk <= self.group_num, PARAM, "groupTopk is in [1, groupNum]")
        require(self.n > 0 and self.k > 0, PARAM, "n and k are positive")
        require(self.activation_type == 8, PARAM, "activationType is 8, the sigmoid")

    def signatures(self) -> list[Signature]:
        mapping = (I32, I32) if self.enable_expert_mapping else ()
        return [takes(dtype, dtype, *mapping).gives(F32, I32) for dtype in (F16, BF16, F32)]

    def infer(self, x: TensorSpec, *per_expert: TensorSpec) -> list[Shape]:
        ranks = tuple(spec.rank for spec in (x, *per_expert))
        require(ranks in ((2, 1), (2, 1, 1, 2)), DIM_NUM, "x and a table have rank 2, others 1")
        tokens, experts = x.shape
        size, rest = divmod(experts, self.group_num)
        require(rest == 0, DIM, "the experts make groupNum equal groups")
        require(self.k <= experts, DIM, "there are at least k experts")
        require(self.n <= size <= 32, DIM, "a group has n to 32 experts")
        require(experts <= 32 or self.group_num == 8, DIM, "over 32 experts need groupNum 8")
        matching = all(spec.shape[0] == experts for spec in per_expert)
        require(matching, DIM, "the other inputs have an item for each expert")
        if self.enable_expert_mapping:
            require(per_expert[2].shape[1] <= 128, DIM, "an expert has at most 128 copies")
        return [(tokens, self.k)] * 2

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        if not self.enable_expert_mapping:
            return {}
        table = inputs[3].spec
        return {
            2: integers_for(inputs[2], 1, table.shape[1] + 1, draws),
            3: draws.permutation(table.elements).view(table.shape),
        }

    def check_values(self, x: Tensor, bias: Tensor, *mapping: Tensor) -> None:
        if mapping:
            copies, table = mapping
            defined_if(copies.max() <= table.shape[1], "the table lists each expert's copies")

    def compute(self, x: Tensor, bias: Tensor, *mapping: Tensor) -> list[Tensor]:
        weights = x.float().sigmoid()
        return self._route(weights, weights + bias.float(), self._names(x, *mapping))

    def _names(self, x: Tensor, *mapping: Tensor) -> Tensor:
        """Returns, for each token, the index by which each expert is reported."""
        tokens, experts = (torch.arange(dim, device=x.device) for dim in x.shape)
        if not mapping:
            return experts.int().expand(x.shape)
        copies, table = mapping
        return table[experts, tokens[:, None] % copies.clamp(min=1)]

    def _route(
        self, weights: Tensor, scores: Tensor, names: Tensor, favour: Tensor | None = None
    ) -> list[Tensor]:
        groups = scores.unflatten(1, (self.group_num, -1))
        totals = groups.topk(self.n).values.sum(-1)
        if favour is not None:
            totals = totals + self.n * favour.view(groups.shape).amax(-1)
        scores = _best_groups(groups, totals, self.group_topk)
        chosen = _leading(scores if favour is None else scores + favour, self.k)
        picked = weights.gather(1, chosen)
        if self.is_norm:
            picked = picked / picked.sum(1, keepdim=True) * self.scale
        return [picked, names.gather(1, chosen)]

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        return 64 * inputs[0].elements

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.VECTOR_FUSION

    def reconcile(
        self, inputs: Sequence[Tensor], actual: Sequence[Tensor], expected: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Routes again, with the experts that were picked ahead by a few float32 roundings."""
        x, bias, *mapping = inputs
        agreed = (actual[1] == expected[1]).all(1, keepdim=True)
        if agreed.all():
            return expected
        weights, names = x.float().sigmoid(), self._names(x, *mapping)
        scores = weights + bias.float()
        lead = torch.zeros_like(scores, dtype=torch.float64)
        for place in reversed(range(self.k)):
            lead.masked_fill_(names == actual[1][:, place, None], self.k - place)
        rounding = 2.0**-22 * scores.abs().clamp(min=1)
        rerouted = self._route(weights, scores, names, lead * rounding)
        return [torch.where(agreed, *pair) for pair in zip(expected, rerouted, strict=True)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        experts = min(round_up(width), 256)
        params = {"groupNum": 8, "groupTopk": 4, "n": 2, "k": 8, "scale": 2.5}
        shapes, ranges = [(rows, experts), (experts,)], {0: (-5.0, 5.0), 1: (0.0, 0.5)}
        yield Example("Normalised", params, shapes, ranges)
        yield Example("Raw", {**params, "isNorm": False}, shapes, ranges)
        mapped = [*shapes, (experts,), (experts, 4)]
        yield Example("Mapped", {**params, "enableExpertMapping": True}, mapped, ranges)


@operator
class Gating(Operator):
    """Sorts the tokens' choices by expert, and counts them."""

    topk_expert_num: int = 1
    cum_sum_num: int = 0
    cum_sum_int64: bool = False
    device_expert: list[int] = Field(default=[])

    def check_params(self) -> None:
        experts, local = self.cum_sum_num, self.device_expert
        require(0 <= experts <= 1024, PARAM, "cumSumNum is in [0, 1024]")
        in_range = 1 <= self.topk_expert_num <= max(1, experts)
        require(in_range, PARAM, "topkExpertNum is in [1, cumSumNum]")
        require(not local or self.soc is Soc.ASCEND_910B, PARAM, "deviceExpert needs a 910B")
        require(all(0 <= e < experts for e in local), PARAM, "deviceExpert is in [0, cumSumNum)")
        require(len(set(local)) == len(local), PARAM, "deviceExpert has no repeats")

    def signatures(self) -> list[Signature]:
        valid = (I32,) if self.device_expert else ()
        return [takes(I32, I32).gives(I32, I64 if self.cum_sum_int64 else I32, I32, *valid)]

    def infer(self, choices: TensorSpec, counting: TensorSpec) -> list[Shape]:
        require(choices.rank == counting.rank == 1, SIZE, "both inputs have rank 1")
        whole = choices.elements % self.topk_expert_num == 0
        require(whole, DIM, "each token has topkExpertNum choices")
        require(choices.shape == counting.shape, DIM, "both inputs are equally long")
        counts = (len(self.device_expert) or self.cum_sum_num or 1,)
        return [choices.shape, counts, choices.shape, *([(1,)] if self.device_expert else [])]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=SIZE)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        count, experts = inputs[0].spec.elements, self.cum_sum_num or 128
        # A run of one shuffled list is a token's choices, which makes them distinct.
        starts = draws.integers((count // self.topk_expert_num, 1), 0, experts)
        places = (starts + torch.arange(self.topk_expert_num)).flatten() % experts
        return {0: draws.permutation(experts)[places], 1: torch.arange(count, dtype=torch.int32)}

    def compute(self, choices: Tensor, counting: Tensor) -> list[Tensor]:
        experts = choices.new_tensor(sorted(self.device_expert) or range(self.cum_sum_num))
        if self.device_expert:
            choices = choices.masked_fill(~torch.isin(choices, experts), self.cum_sum_num)
        ordered, order = choices.sort(stable=True)
        original = counting[order]
        if not self.cum_sum_num:
            return [torch.zeros_like(original), original.new_zeros(1), original]
        counts = torch.searchsorted(ordered, experts, right=True)
        valid = []
        if self.device_expert:
            original, valid = original * (ordered < self.cum_sum_num), [counts[-1:]]
        return [original // self.topk_expert_num, counts, original, *valid]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_INTEGER

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        experts = min(width, 256)
        picks = min(-(-experts // 2), 8)
        params, shapes = {"topkExpertNum": picks, "cumSumNum": experts}, [(rows * picks,)] * 2
        yield Example("AllExperts", params, shapes)
        yield Example("Int64", {**params, "cumSumInt64": True}, shapes)
        yield Example("Local", {**params, "deviceExpert": [*range(0, min(experts, 16), 2)]}, shapes)


def _leading(scores: Tensor, count: int) -> Tensor:
    """Returns the indices of each row's largest scores. The lower index wins a tie."""
    return scores.argsort(dim=1, descending=True, stable=True)[:, :count]


def _best_groups(groups: Tensor, totals: Tensor, count: int) -> Tensor:
    """Turns `[tokens, groups, size]` into `[tokens, experts]`, with zeros outside the leading
    groups.
    """
    dropped = torch.ones_like(totals, dtype=torch.bool).scatter(1, _leading(totals, count), False)
    return groups.masked_fill(dropped[..., None], 0).flatten(1)
