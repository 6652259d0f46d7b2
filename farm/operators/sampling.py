"""Drawing the next token: TopkToppSampling and Multinomial."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators import c_random
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, assume, require, require_910b, require_shapes
from farm.operators.signature import BF16, F16, F32, I32, Signature, takes
from farm.operators.values import integers_for, uniform_for
from farm.tensors.draws import Draws
from farm.tensors.dtypes import torch_dtype

_ONE_SEED, _SEEDS, _RACE, _GIVEN_WITH_LOGS, _RACE_WITH_LOGS = range(5)
_BLOCK = 16384
"""The kernel works through this many probabilities at a time."""
_NO_LOG = -9999.0
_LOGITS = {0: (-8.0, 8.0)}


class _Draw(NamedTuple):
    """Positions count along the sorted probabilities."""

    chosen: Tensor
    logs: Tensor


@operator
class TopkToppSampling(Operator):
    """Draws one token for each row from those that top-k and then top-p leave."""

    topk_topp_sampling_type: int = _ONE_SEED
    topk: int = 100
    rand_seed: int = 0
    rand_seeds: list[int] = Field(default=[])
    log_probs_size: int = 0

    @property
    def _races(self) -> bool:
        """The winner is the largest probability over an exponential variate."""
        return self.topk_topp_sampling_type in (_RACE, _RACE_WITH_LOGS)

    @property
    def _logs(self) -> bool:
        return self.topk_topp_sampling_type in (_GIVEN_WITH_LOGS, _RACE_WITH_LOGS)

    def check_params(self) -> None:
        require(0 <= self.topk_topp_sampling_type <= 4, PARAM, "topkToppSamplingType is 0 to 4")

    def signatures(self) -> list[Signature]:
        signatures = []
        for dtype in (F16, BF16):
            limits = (I32, dtype) if self.topk_topp_sampling_type else (dtype,)
            noise = (dtype,) if self._races else (F32,) * self._logs
            signatures.append(takes(dtype, *limits, *noise).gives(I32, dtype, *(F32,) * self._logs))
        return signatures

    def infer(self, probs: TensorSpec, *others: TensorSpec) -> list[Shape]:
        require(all(spec.rank == 2 for spec in (probs, *others)), DIM_NUM, "inputs have rank 2")
        batch, words = probs.shape
        columns = others[:-1] if self._races else others
        if self.topk_topp_sampling_type == _ONE_SEED:
            require(0 <= self.topk <= words, PARAM, "topk is at most the vocabulary's size")
        if self.topk_topp_sampling_type == _SEEDS:
            require(len(self.rand_seeds) == batch, PARAM, "randSeeds has a seed for each row")
        if self._logs:
            fits = 0 <= self.log_probs_size <= min(words, _BLOCK)
            require(fits, PARAM, "logProbsSize is 0 to the vocabulary's size, and at most 16384")
        if self.topk_topp_sampling_type != _ONE_SEED:
            require(all(spec.shape[0] == batch for spec in columns), DIM, "inputs have B rows")
        require(all(spec.shape[1] == 1 for spec in columns), DIM, "per-row inputs have one column")
        require(not self._races or others[-1].shape == probs.shape, DIM, "exp has probs' shape")
        require(batch <= 512, DIM, "the batch is at most 512")
        return [(batch, 1), (batch, 1), *[(batch, self.log_probs_size)] * self._logs]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        count = 3 if self.log_probs_size else 2
        require_shapes(outputs[:count], inferred[:count], rank=DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        probs = _probabilities(inputs[0], draws)
        made = {0: probs} | {i: uniform_for(inputs[i], 0, 1, draws) for i in range(1, len(inputs))}
        if self.topk_topp_sampling_type:
            made[1] = integers_for(inputs[1], 1, min(probs.shape[1], 100), draws)
        if self._races:
            made[3] = torch.from_numpy(draws.rng.standard_exponential(probs.shape)).to(probs.dtype)
        return made

    def check_values(self, probs: Tensor, *others: Tensor) -> None:
        assume(len(others[0]) in (1, len(probs)), "topp has one row, or one for each of probs'")

    def compute(self, probs: Tensor, *others: Tensor) -> list[Tensor]:
        if self.topk_topp_sampling_type == _ONE_SEED and not self.topk:
            raise Unsupported("TopkToppSampling of type 0 with topk 0")
        ranked, order = probs.sort(dim=1, descending=True, stable=True)
        chosen, logs = self._draw(ranked, others)
        return [order.gather(1, chosen).int(), ranked.gather(1, chosen), *[logs] * self._logs]

    def _draw(self, ranked: Tensor, others: Sequence[Tensor], slack: float = 0) -> _Draw:
        """`slack` moves each threshold by that share of itself."""
        if self.topk_topp_sampling_type:
            topk, topp, *noise = others
            least = ranked.gather(1, topk.long().clamp(0, ranked.shape[1] - 1))
            kept = ranked.masked_fill(ranked < least, 0).float()
        else:
            (topp, *noise), kept = others, ranked[:, : self.topk].float()
        running = kept.cumsum(1).to(ranked.dtype).float()
        topp = topp.float() * (1 + slack)
        if self._races:
            kept = kept.masked_fill(running > topp, 0)
            last = (_count(kept > 0) - 1).clamp(min=0)
            chosen = (kept / noise[0]).nan_to_num(0).argmax(1, keepdim=True)
        else:
            share = noise[0] if noise else topp.new_tensor(self._seeded(len(ranked)))[:, None]
            block_end = (_count(running < topp * share) // _BLOCK + 1) * _BLOCK
            last = (torch.minimum(_count(running < topp), block_end) - 1).clamp(min=0)
            target = running.gather(1, last) * share * (1 + slack)
            below = running < target if self.topk_topp_sampling_type else running <= target
            chosen = torch.minimum(_count(below), last)
        logs = (ranked[:, : self.log_probs_size].float() / running.gather(1, last)).log()
        beyond = torch.arange(logs.shape[1], device=logs.device) > last
        return _Draw(chosen, logs.masked_fill(beyond, _NO_LOG))

    def _seeded(self, batch: int) -> list[float]:
        if self.topk_topp_sampling_type == _ONE_SEED:
            return c_random.fractions(self.rand_seed, batch)
        return [c_random.fractions(seed, 1)[0] for seed in self.rand_seeds]

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        return 32 * inputs[0].elements

    def reconcile(
        self, inputs: Sequence[Tensor], actual: Sequence[Tensor], expected: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Equal probabilities sort either way, and a running sum may be one rounding off."""
        probs, *others = inputs
        if all(map(torch.equal, actual, expected)):
            return expected
        ranked, step = probs.sort(dim=1, descending=True).values, torch.finfo(probs.dtype).eps
        draws = [self._draw(ranked, others, slack) for slack in (-step, step, 0)]
        allowed = torch.cat([ranked.gather(1, draw.chosen) for draw in draws], 1)
        claimed = actual[0].long().clamp(0, probs.shape[1] - 1)
        its = probs.gather(1, claimed)
        if self._races:
            legal = (its == allowed).any(1, keepdim=True)
        else:
            legal = (allowed.amin(1, keepdim=True) <= its) & (its <= allowed.amax(1, keepdim=True))
        settled = [torch.where(legal, claimed.int(), expected[0]), its.where(legal, expected[1])]
        if not self._logs:
            return settled
        logs, cut = expected[2], actual[2] == _NO_LOG
        moved = (cut != (logs == _NO_LOG)).any(1, keepdim=True)
        for draw in draws:
            same_cut = (cut == (draw.logs == _NO_LOG)).all(1, keepdim=True)
            logs = torch.where(moved & same_cut, draw.logs, logs)
        return [*settled, logs]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        batch, logs = min(rows, 512), {"logProbsSize": min(width, 5)}
        probs, column = (batch, width), (batch, 1)
        for name, kind, params, shapes in (
            ("OneSeed", _ONE_SEED, {"topk": min(width, 50), "randSeed": 7}, [column]),
            ("Seeds", _SEEDS, {"randSeeds": [*range(1, batch + 1)]}, [column] * 2),
            ("Exponential", _RACE, {}, [column, column, probs]),
            ("LogProbs", _GIVEN_WITH_LOGS, logs, [column] * 3),
            ("ExponentialLogProbs", _RACE_WITH_LOGS, logs, [column, column, probs]),
        ):
            yield Example(name, {"topkToppSamplingType": kind, **params}, [probs, *shapes], _LOGITS)


@operator
class Multinomial(Operator):
    """Draws with replacement. Every row uses the same random numbers."""

    num_samples: int = 1
    rand_seed: int = 0

    def check_params(self) -> None:
        require_910b(self.soc)
        require(1 <= self.num_samples <= 64, PARAM, "numSamples is 1 to 64")

    def signatures(self) -> list[Signature]:
        return [takes(F16).gives(I32)]

    def infer(self, probs: TensorSpec) -> list[Shape]:
        require(probs.rank == 2, DIM, "the probabilities have rank 2")
        return [(probs.shape[0], self.num_samples)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        enough = self.num_samples <= inputs[0].shape[1]
        require(enough, PARAM, "numSamples is at most the vocabulary's size")
        require_shapes(outputs, inferred)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        return {0: _probabilities(inputs[0], draws)}

    def compute(self, probs: Tensor) -> list[Tensor]:
        # The kernel rounds after every addition, as NumPy does and no torch scan will.
        running = torch.from_numpy(probs.cpu().numpy().cumsum(1)).to(probs.device, torch.float32)
        shares = running.new_tensor(c_random.fractions(self.rand_seed, self.num_samples))
        peaks = running.nan_to_num(-1).cummax(1).values
        first = torch.searchsorted(peaks, shares.repeat(len(probs), 1), right=True)
        return [(first % probs.shape[1]).int()]  # A sum that never gets there gives 0.

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        several = {"numSamples": min(width, 8), "randSeed": 0}
        yield Example("Several", several, [(rows, width)], _LOGITS)
        yield Example("One", {"numSamples": 1, "randSeed": 7}, [(rows, width)], _LOGITS)


def _count(flags: Tensor) -> Tensor:
    return flags.sum(1, keepdim=True)


def _probabilities(tensor: Input, draws: Draws) -> Tensor:
    """Computes in float64, so that no platform's `exp` shows in the 16 bits that are kept."""
    logits = draws.uniform(tensor.spec.shape, tensor.low, tensor.high, torch.float64)
    return logits.softmax(1).to(torch_dtype(tensor.spec.dtype))
