"""What every attention shares: heads, inputs known by role, and the maths of one sequence."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, TensorSpec
from farm.operators.base import Operator
from farm.operators.checks import PARAM, require
from farm.operators.signature import BF16, F16, I32, Signature, SignatureSlot, takes
from farm.operators.values import defined_if, uniform_for, within
from farm.precision.rule import PrecisionType
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import total_bytes

T = TypeVar("T")
Specs = Mapping[str, TensorSpec]
Tensors = Mapping[str, Tensor]
Kinds = Mapping[str, DType | SignatureSlot]

INT8_CACHE, INT8_OFFLINE, INT8_ONLINE = 1, 2, 3
LOG_N = BNSD = 1


class Attention(Operator):
    """The parameters decide which inputs there are, so the methods know them by role."""

    head_num: int
    kv_head_num: int = 0
    qk_scale: float = 1.0
    calc_type: int = 0
    mask_type: int = 0
    quant_type: int = 0
    out_data_type: int = -1
    scale_type: int = 0
    input_layout: int = 0
    mla_v_head_size: int = 0
    batch_run_status_enable: bool = False

    @property
    def kv_heads(self) -> int:
        return self.kv_head_num or self.head_num

    @property
    def latent(self) -> bool:
        """There are no values: the first channels of the keys serve as such (MLA)."""
        return self.mla_v_head_size > 0

    @property
    def all_int8(self) -> bool:
        """The queries, keys and values are all int8."""
        return self.quant_type in (INT8_OFFLINE, INT8_ONLINE)

    @property
    def fractal(self) -> bool:
        """Caches and masks are in NZ."""
        return not self.soc.has.nd_cube

    def check_params(self) -> None:
        require(self.head_num > 0, PARAM, "headNum is positive")
        require(self.kv_head_num >= 0, PARAM, "kvHeadNum is not negative")
        require(self.head_num % self.kv_heads == 0, PARAM, "kvHeadNum divides headNum")
        require(self.scale_type in (0, LOG_N), PARAM, "scaleType is 0 or 1")
        require(self.mla_v_head_size <= 576, PARAM, "mlaVHeadSize is at most 576")
        if self.all_int8:
            require(self.out_data_type in (1, 27), PARAM, "int8 queries need outDataType 1 or 27")
        if self.scale_type == LOG_N:
            plain = not (self.quant_type or self.latent)
            require(plain, PARAM, "logN excludes quantisation and MLA")
        if self.input_layout == BNSD:
            plain = not (self.quant_type or self.latent or self.scale_type)
            require(plain, PARAM, "BNSD excludes quantisation, MLA and logN")
        if self.soc is not Soc.ASCEND_910B:
            plain = not (self.quant_type or self.latent or self.batch_run_status_enable)
            require(plain, PARAM, "quantisation, MLA and batchRunStatus need a 910B")

    @property
    def roles(self) -> Sequence[str]:
        """Returns the inputs, in order."""
        raise NotImplementedError

    def kinds(self, dtype: DType) -> Sequence[Kinds]:
        """Returns the legal dtypes and formats by role, given the output's.

        Other roles are int32.
        """
        raise NotImplementedError

    def signatures(self) -> list[Signature]:
        dtypes = [DType.coded(self.out_data_type)] if self.all_int8 else [F16, BF16]
        roles = self.roles
        signatures = (
            takes(*(kinds.get(role, I32) for role in roles)).gives(dtype)
            for dtype in dtypes
            for kinds in self.kinds(dtype)
        )
        return list(dict.fromkeys(signatures))

    def named(self, inputs: Sequence[T]) -> dict[str, T]:
        return dict(zip(self.roles, inputs, strict=True))

    def numbered(self, by_role: Mapping[str, T]) -> dict[int, T]:
        return {index: by_role[role] for index, role in enumerate(self.roles) if role in by_role}

    def specs_of(self, inputs: Sequence[Input]) -> dict[str, TensorSpec]:
        return self.named([tensor.spec for tensor in inputs])

    def activations(self, inputs: Sequence[Input], draws: Draws) -> dict[str, Tensor]:
        """Draws small values whatever the row's range is, since large ones would leave the
        softmax a single peak.
        """
        return {
            role: uniform_for(
                tensor, *((-5, 5) if tensor.spec.dtype.itemsize == 1 else (-1, 1)), draws
            )
            for role, tensor in self.named(inputs).items()
            if role in ("q", "k", "v", "k_cache", "v_cache")
        }

    def weigh(self, scores: Tensor) -> Tensor:
        """Turns the products of queries and keys into the scores to which the mask is added."""
        return scores * self.qk_scale

    def attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        """Computes one sequence. Tensors are `[tokens, heads, size]`, and the bias is `[heads,
        queries, keys]`.

        Consecutive query heads share a key head. With no keys, the result is zero.
        """
        grouped = q.float().unflatten(1, (k.shape[1], -1))
        scores = self.weigh(torch.einsum("qgrd,kgd->grqk", grouped, k.float()))
        if bias is not None:
            scores = (scores.flatten(0, 1) + bias).view(scores.shape)
        return torch.einsum("grqk,kgd->qgrd", scores.softmax(-1), v.float()).flatten(1, 2)

    def sequences(self, tensors: Tensors) -> list[tuple[int, int]]:
        """Returns the counts of queries and of keys in each sequence."""
        raise NotImplementedError

    @property
    def window(self) -> int:
        """The most keys that a query sees, or 0 for all."""
        return 0

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        """Counts both products. With a mask, a query is taken to see no key after its own."""
        sequences, pairs = self.sequences(self.named(inputs)), 0
        for queries, keys in sequences:
            seen = keys - torch.arange(queries) * bool(self.mask_type)
            pairs += int(seen.clamp(0, self.window or keys).sum())
        tokens = sum(queries for queries, _ in sequences)
        return 2 * pairs * (inputs[0].numel() + outputs[0].numel()) // max(tokens, 1)

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        """Counts only the keys and values that are in use, and no mask."""
        tensors = self.named(inputs)
        sequences = self.sequences(tensors)
        tokens = max(sum(queries for queries, _ in sequences), 1)
        keys = sum(min(k, q + self.window - 1) if self.window else k for q, k in sequences)
        channels = inputs[0].numel() + (0 if self.latent else outputs[0].numel())
        stored = tensors["k_cache" if "k_cache" in tensors else "k"]
        used = keys * channels * self.kv_heads * stored.itemsize // (tokens * self.head_num)
        return total_bytes(inputs[0], *outputs) + min(used, total_bytes(*inputs[1:]))

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.CV_FUSION


def present(**roles: object) -> list[str]:
    """Reads as `present(q=True, mask=self.mask_type)`."""
    return [role for role, there in roles.items() if there]


def even_lengths(total: int, count: int) -> Tensor:
    """Splits the total evenly, as in ATB's own rows, whose recorded times depend on it."""
    return (total // count + (torch.arange(count) < total % count)).int()


def block_tables(spec: TensorSpec, blocks: int, draws: Draws) -> Tensor:
    """Sequences share blocks only where there are too few blocks for all of them."""
    order = draws.permutation(blocks)
    places = torch.arange(spec.elements).view(spec.shape[::-1]).T % blocks
    return order[places].contiguous()


def check_tables(tables: Tensor, lengths: Tensor, blocks: int, block_size: int) -> None:
    room = tables.shape[1] * block_size
    defined_if(len(tables) >= len(lengths), "the block table has a row for each sequence")
    defined_if(within(lengths, 0, room + 1), "each context fits in its row of the block table")
    used = torch.arange(0, room, block_size) < lengths[:, None]
    defined_if(within(tables[: len(lengths)][used], 0, blocks), "each block in use exists")


def paged(cache: Tensor, table: Tensor, length: int) -> Tensor:
    """Returns the first positions of one sequence, from a cache of `[blocks, block size, ...]`."""
    return cache[table[: -(-length // cache.shape[1])]].flatten(0, 1)[:length]
