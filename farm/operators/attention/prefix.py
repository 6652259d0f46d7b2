"""SelfAttention's calcType 4: a prefill whose earlier tokens already lie in a paged cache."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.attention import masks
from farm.operators.attention.common import (
    Kinds,
    Tensors,
    block_tables,
    check_tables,
    even_lengths,
    paged,
    present,
)
from farm.operators.attention.forms import CAUSAL, COMPRESSED, HIGH_PRECISION, SLOPED, Form
from farm.operators.checks import DIM, DIM_NUM, PARAM, require
from farm.operators.signature import F32
from farm.operators.values import defined_if
from farm.tensors.draws import Draws


class Prefix(Form):
    """The attention is always causal.

    The caches hold the new tokens too, as the end of each context.
    """

    def check_params(self) -> None:
        super().check_params()
        known = self.mask_type in (COMPRESSED, *SLOPED[:2], CAUSAL)
        require(known, PARAM, "calcType 4 takes only masks 3, 4, 5 and 9")
        precise = (self.is_triu_mask, self.kernel_type) == (1, HIGH_PRECISION)
        require(precise, PARAM, "calcType 4 needs isTriuMask 1 and kernelType 1")
        options = (self.quant_type, self.kvcache_cfg, self.scale_type, self.input_layout)
        clamps = (self.clamp_type, self.clamp_min, self.clamp_max)
        plain = not any((*options, *clamps, self.batch_run_status_enable, self.cache_type))
        unscaled = (self.q_scale, self.out_data_type) == (1, -1)
        require(plain and unscaled, PARAM, "calcType 4 needs every other option at its default")

    @property
    def roles(self) -> list[str]:
        return present(
            q=True,
            k_cache=True,
            v_cache=True,
            tables=True,
            mask=self.masked,
            lengths=True,
            contexts=True,
            slopes=self.mask_type in SLOPED,
        )

    def kinds(self, dtype: DType) -> list[Kinds]:
        return [dict.fromkeys(("q", "k_cache", "v_cache", "mask"), dtype) | {"slopes": F32}]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        specs = self.named(inputs)
        q, keys, values, tables = inputs[:4]
        sizes = [self.head_size(cache, merged=keys.rank <= 3) for cache in (keys, values)]
        self.check_head_sizes(*sizes)
        require(q.rank in (2, 3), DIM_NUM, "with calcType 4, q has rank 2 or 3")
        ranks = keys.rank == values.rank and keys.rank in (3, 4)
        require(ranks, DIM_NUM, "both paged caches have rank 3 or both rank 4")
        lists = {specs[role].rank for role in ("lengths", "contexts", "slopes") if role in specs}
        require((tables.rank, lists) == (2, {1}), DIM_NUM, "the table has rank 2, the lists rank 1")
        if self.masked:
            self.check_prefill_mask(specs["mask"])
        query_size = q.shape[-1] // (self.head_num if q.rank == 2 else 1)
        fits = all(size <= 128 and size % 16 == 0 for size in (query_size, sizes[0]))
        require(fits, DIM, "with calcType 4, head sizes are 16, 32, ... 128")
        require(
            keys.shape[1] * sizes[0] <= 128 * 128, DIM, "a block of one head is at most 128 by 128"
        )
        each = specs["lengths"].shape == specs["contexts"].shape == tables.shape[:1]
        require(each, DIM, "both lists of lengths have an item for each row of the table")
        return [q.shape]

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        specs, made = self.specs_of(inputs), self.activations(inputs, draws)
        (batch, columns), (blocks, size) = specs["tables"].shape, specs["k_cache"].shape[:2]
        lengths = even_lengths(specs["q"].shape[0], batch)
        # A cached prefix is made of whole blocks.
        spare = columns - -(-int(lengths[0]) // size)
        made["lengths"] = lengths
        made["contexts"] = lengths + size * draws.integers((batch,), int(spare > 0), spare + 1)
        made["tables"] = block_tables(specs["tables"], blocks, draws)
        if self.masked:
            made["mask"] = self.causal_mask(specs["mask"])
        return self.numbered(made)

    def check_sequences(self, tensors: Tensors) -> None:
        q, keys, values = tensors["q"], tensors["k_cache"], tensors["v_cache"]
        lengths, contexts = tensors["lengths"], tensors["contexts"]
        check_tables(tensors["tables"], contexts, *keys.shape[:2])
        defined_if(((lengths >= 0) & (lengths <= contexts)).all(), "a context includes its queries")
        defined_if(lengths.sum() == len(q), "seqLen sums to the number of tokens")
        widths = q[0].numel() * self.kv_heads, keys[0, 0].numel() * self.head_num
        alike = keys.shape == values.shape and widths[0] == widths[1]
        defined_if(alike, "q and the caches have one head size, and the heads that OpParam names")

    def attention(self, tensors: Tensors) -> Tensor:
        q, tables = tensors["q"], tensors["tables"]
        queries = q.reshape(len(q), self.head_num, -1).split(tensors["lengths"].tolist())
        out = []
        for new, table, context in zip(queries, tables, tensors["contexts"].tolist(), strict=True):
            k, v = (
                paged(cache, table, context).reshape(context, self.kv_heads, new.shape[2])
                for cache in (tensors["k_cache"], tensors["v_cache"])
            )
            out.append(self.attend(new, k, v, masks.causal(len(new), context, q.device)))
        return torch.cat(out).reshape(q.shape)

    def sequences(self, tensors: Tensors) -> list[tuple[int, int]]:
        return list(zip(tensors["lengths"].tolist(), tensors["contexts"].tolist(), strict=True))

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        q, keys, _, tables = (spec.shape for spec in inputs[:4])
        return 16 * self.head_num * -(-q[0] // tables[0]) * tables[1] * keys[1]
