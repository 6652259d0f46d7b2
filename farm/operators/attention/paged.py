"""PagedAttention: the newest tokens attend to contexts that lie in the blocks of a cache."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators.attention import masks
from farm.operators.attention.common import (
    BNSD,
    INT8_CACHE,
    INT8_OFFLINE,
    LOG_N,
    Attention,
    Kinds,
    Specs,
    Tensors,
    block_tables,
    check_tables,
    paged,
    present,
)
from farm.operators.base import Example, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, require, require_shapes
from farm.operators.nz import BLOCK, from_nz, round_up
from farm.operators.signature import F32, I8, I64, nz
from farm.operators.values import defined_if, integers_for, uneven_lengths, uniform_for, within
from farm.socs import Soc
from farm.tensors.draws import Draws

_NONE, _NORMAL, _ALIBI, _SPECULATIVE, _FREE, _COMPRESSED = range(6)
_ROPE_HEADS = 2


@operator
class PagedAttention(Attention):
    """With calcType 1 a sequence has several queries. With compression each key head is one."""

    qk_scale: float
    kv_head_num: int
    has_quant_offset: bool = False
    compress_type: int = 0

    # Checks

    def check_params(self) -> None:
        super().check_params()
        require(self.compress_type in (0, 1, 2), PARAM, "compressType is 0, 1 or 2")
        if self.mask_type == _COMPRESSED:
            require(self.soc is Soc.ASCEND_310P, PARAM, "maskType 5 needs a 310P")
        if self.compress_type:
            self._check_compression()
        if self.calc_type:
            self._check_several_queries()
        if self.all_int8:
            require(not self.has_quant_offset, PARAM, "int8 queries have no offsets")
        if self.latent:
            require(self.mask_type != _ALIBI, PARAM, "MLA excludes an alibi mask")
            require(self.quant_type != INT8_CACHE, PARAM, "MLA excludes quantType 1")
            require(self.kv_head_num == 1, PARAM, "MLA needs kvHeadNum 1")
        if self.soc is Soc.ASCEND_950:
            require(0 < self.qk_scale <= 1, PARAM, "a 950 needs qkScale in (0, 1]")
            require(self.input_layout == 0, PARAM, "a 950 needs inputLayout 0")
        if self.soc is Soc.ASCEND_910A:
            plain = not (self.calc_type or self.scale_type or self.input_layout)
            require(plain, PARAM, "a 910A has no calcType 1, logN or BNSD")
            require(self.mask_type <= _ALIBI, PARAM, "a 910A has only masks 0 to 2")

    def _check_compression(self) -> None:
        require(self.soc is Soc.ASCEND_910B, PARAM, "compression needs a 910B")
        plain = not (self.all_int8 or self.latent or self.scale_type or self.input_layout == BNSD)
        require(plain, PARAM, "compression excludes int8 queries, MLA, logN and BNSD")
        if self.compress_type == _ROPE_HEADS:
            bare = not (self.mask_type or self.batch_run_status_enable)
            require(bare, PARAM, "compressType 2 excludes a mask and batchRunStatus")

    def _check_several_queries(self) -> None:
        plain = not (self.batch_run_status_enable or self.compress_type or self.quant_type)
        require(plain, PARAM, "calcType 1 excludes batchRunStatus, compression and quantisation")
        plain = not (self.scale_type or self.input_layout == BNSD)
        require(plain, PARAM, "calcType 1 excludes logN and BNSD")
        if self.soc is not Soc.ASCEND_910B:
            known = self.mask_type in (_NONE, _SPECULATIVE, _FREE, _COMPRESSED)
            require(known, PARAM, "off a 910B, calcType 1 takes no normal or alibi mask")
        elif self.latent:
            require(self.mask_type != _NORMAL, PARAM, "calcType 1 with MLA takes no normal mask")
        else:
            known = self.mask_type in (_NORMAL, _SPECULATIVE)
            require(known, PARAM, "calcType 1 needs a normal or a speculative mask")

    @property
    def roles(self) -> list[str]:
        offsets = self.quant_type == INT8_CACHE and self.has_quant_offset
        return present(
            q=True,
            k_cache=True,
            v_cache=not self.latent,
            tables=True,
            contexts=True,
            mask=self.mask_type,
            running=self.batch_run_status_enable,
            k_descale=self.quant_type,
            k_offset=offsets,
            v_descale=self.quant_type,
            v_offset=offsets,
            lengths=self.calc_type == 1,
            razor=self.compress_type == _ROPE_HEADS,
            p_scale=self.quant_type == INT8_OFFLINE,
            log_n=self.scale_type == LOG_N,
        )

    def kinds(self, dtype: DType) -> list[Kinds]:
        if self.soc is Soc.ASCEND_950 and len(self.roles) > 5:
            return []
        stored = nz(dtype) if self.fractal else dtype
        cache = I8 if self.quant_type else stored
        descales = (F32, I64) if self.quant_type == INT8_CACHE else (F32,)
        masks_ = (stored, dtype) if self.calc_type else (stored,)
        return [
            {
                "q": I8 if self.all_int8 else dtype,
                "mask": mask,
                "log_n": DType.FLOAT16 if self.fractal else F32,
                **dict.fromkeys(("k_cache", "v_cache"), cache),
                **dict.fromkeys(("k_descale", "v_descale"), descale),
                **dict.fromkeys(("razor", "p_scale"), F32),
            }
            for descale, mask in product(descales, masks_)
        ]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        specs = self.named(inputs)
        q, keys = specs["q"].shape, specs["k_cache"].shape
        values = specs["v_cache"].shape if "v_cache" in specs else (*keys[:3], self.mla_v_head_size)
        ranks = (len(q), len(keys), len(values), specs["tables"].rank, specs["contexts"].rank)
        require(
            ranks == (3, 4, 4, 2, 1), DIM_NUM, "q, caches, table and contexts have rank 3, 4, 2, 1"
        )
        if self.batch_run_status_enable:
            batch = min(specs["tables"].shape[0], specs["contexts"].shape[0])
            require(q[0] <= batch, DIM, "there are no more tokens than sequences")
        require(keys[:3] == values[:3], DIM, "the caches differ only in their head size")
        if self.fractal:
            self._check_nz_caches(q, keys, values)
        else:
            require(q[2] == keys[3], DIM, "queries and keys have the same head size")
            self._check_head_sizes(specs, keys, values[3])
        if self.mask_type == _FREE:
            require(self.soc is Soc.ASCEND_310P, DIM, "maskType 4 needs a 310P")
            require(specs["mask"].shape == (1, 8, 128, 16), DIM, "mask 4 is [1, 8, 128, 16]")
            require(keys[2] == 128, PARAM, "maskType 4 needs blocks of 128")
        return [q if self.fractal else (*q[:2], values[3])]

    def _check_nz_caches(self, q: Shape, keys: Shape, values: Shape) -> None:
        require(keys[3] == values[3] == BLOCK, DIM, "an NZ cache has strips of 16")
        fits = q[2] % BLOCK == 0 and keys[1] * BLOCK == self.kv_heads * q[2]
        require(fits, DIM, "an NZ cache holds whole strips of each head, in q's head size")
        _check_small_block(q[2], keys[2])

    def _check_head_sizes(self, specs: Specs, keys: Shape, value_size: int) -> None:
        block, key_size = keys[1], keys[3]
        several = self.calc_type or self.all_int8
        simple = self.quant_type == INT8_CACHE or self.scale_type or self.compress_type
        if self.soc is Soc.ASCEND_950:
            heads = (specs["q"].shape[1], keys[2])
            require(heads == (self.head_num, self.kv_heads), DIM, "the heads are as in OpParam")
            require(key_size == value_size, DIM, "on a 950, keys and values have one head size")
        elif self.input_layout == BNSD:
            require(key_size == value_size, DIM, "in BNSD, keys and values have one head size")
        elif simple or (several and not self.latent):
            require(key_size == value_size, DIM, "in this mode, keys and values have one head size")
            _check_small_block(key_size, block)
        else:
            largest = max(key_size, value_size)
            require(largest <= 576, DIM, "the head size is at most 576")
            if self.latent:
                require(value_size <= key_size, DIM, "mlaVHeadSize is at most the keys' head size")
                require(specs["contexts"].elements <= 8192, DIM, "MLA has at most 8192 sequences")
            tuned = self.latent and (block, key_size, value_size) == (256, 576, 512)
            tuned = tuned and self.head_num in (16, 32) and not self.calc_type
            fits = tuned or largest <= 256 or block <= 128
            require(fits, DIM, "heads over 256 wide need blocks of at most 128")

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        specs = self.named(inputs)
        cache, contexts = specs["k_cache"].shape, specs["contexts"].shape
        if self.soc is Soc.ASCEND_950:
            require(cache[0] >= contexts[0], DIM, "a 950 needs a block for each sequence")
        require_shapes(outputs, inferred)
        if "razor" in specs:
            require(specs["razor"].shape == cache[:2], DIM, "razorOffset has an item for each slot")
        if "log_n" in specs:
            require(specs["log_n"].shape == contexts, DIM, "logN has an item for each sequence")

    # Inputs

    @property
    def _layout(self) -> masks.MaskLayout:
        return masks.MaskLayout(self.head_num, self.mask_type == _ALIBI, self.fractal)

    def _block_size(self, cache: Shape) -> int:
        return cache[2 if self.fractal or self.input_layout == BNSD else 1]

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        if len(inputs) != len(self.roles):
            return {}
        specs = self.specs_of(inputs)
        if not self.latent and (values := specs["v_cache"]).rank == specs["k_cache"].rank:
            shape = (*specs["k_cache"].shape[:-1], values.shape[-1])
            specs["v_cache"] = replace(values, shape=shape)
        if self.calc_type and self.mask_type == _NORMAL:  # Queries read it at their own positions.
            specs["mask"] = replace(specs["mask"], shape=specs["mask"].shape[-1:] * 2)
        return self.numbered(specs)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        specs, declared = self.specs_of(inputs), self.named(inputs)
        tokens, batch = specs["q"].shape[0], specs["contexts"].elements
        longest = self._longest_context(specs)
        made = self.activations(inputs, draws)
        made["tables"] = block_tables(specs["tables"], specs["k_cache"].shape[0], draws)
        made["contexts"] = draws.integers((batch,), max(1, longest - 15), longest + 1)
        if "lengths" in specs:
            made["lengths"] = uneven_lengths(tokens, batch, longest, draws)
            made["contexts"] = torch.full_like(made["contexts"], longest)
        if "running" in specs:
            resting = 0 if self.compress_type else max(batch - tokens, batch // 4)
            made["running"] = (draws.permutation(batch) >= resting).int()
            made["contexts"] *= made["running"]
        if "mask" in specs:
            square = self.calc_type and self.mask_type != _SPECULATIVE
            hidden = masks.future if square else partial(masks.scattered, rng=draws.uniform)
            made["mask"] = self._layout.make(specs["mask"], hidden)
        for role in ("k_descale", "v_descale"):
            if role in specs:
                scales = draws.uniform(specs[role].shape, 0.05, 0.25)
                made[role] = scales.view(torch.int32).long() if specs[role].dtype is I64 else scales
        for role, low, high in (("razor", 0, 2), ("p_scale", 64, 127), ("log_n", 1, 2)):
            if role in specs:
                made[role] = uniform_for(declared[role], low, high, draws)
        for role in ("k_offset", "v_offset"):
            if role in specs:
                made[role] = integers_for(declared[role], -4, 5, draws)
        return self.numbered(made)

    def _longest_context(self, specs: Specs) -> int:
        """Returns the length in ATB's own rows, whose recorded times depend on it, if the table
        has room.
        """
        cache = specs["k_cache"].shape
        blocks, usual = specs["tables"].shape[1], 256
        if self.soc is Soc.ASCEND_950:
            blocks, usual = min(blocks, max(1, cache[0] // specs["contexts"].elements)), 32
        if self.mask_type in (_NORMAL, _ALIBI, _SPECULATIVE):
            usual = self._layout.extent(specs["mask"].shape)[3]
        return min(usual, blocks * self._block_size(cache))

    def check_values(self, *inputs: Tensor) -> None:
        tensors = self.named(inputs)
        q, cache, contexts = tensors["q"], tensors["k_cache"], tensors["contexts"]
        check_tables(tensors["tables"], contexts, len(cache), self._block_size(cache.shape))
        heads = self._blocks(cache[:1], q).shape[2]
        fits = (q.shape[1], heads) == (self.head_num, 1 if self.compress_type else self.kv_heads)
        defined_if(fits, "q and the caches have the heads that OpParam names")
        counts = self._query_counts(tensors)
        defined_if(counts.shape == contexts.shape, "each list has an item for each sequence")
        tokens = len(q) * self._splits
        whole = counts.sum() <= tokens if "running" in tensors else counts.sum() == tokens
        defined_if(whole and within(counts, 0, tokens + 1), "the sequences share out q's tokens")
        if self.calc_type:
            defined_if((counts <= contexts).all(), "a context includes its queries")
        if self.mask_type in (_NORMAL, _ALIBI, _SPECULATIVE):
            longest = int(contexts.max())
            rows = {_NORMAL: longest, _SPECULATIVE: tokens}[self.mask_type] if self.calc_type else 1
            self._layout.check(tensors["mask"], len(contexts) // self._splits, rows, longest)
        if self.quant_type == INT8_CACHE:
            lists = [t for role, t in tensors.items() if role.endswith(("descale", "offset"))]
            each = all(t.numel() == self.kv_heads * q.shape[2] for t in lists)
            defined_if(each, "descales and offsets have an item for each channel of the keys")

    # Maths

    @property
    def _splits(self) -> int:
        """Returns how many sequences each token's heads make."""
        return self.kv_heads if self.compress_type else 1

    def _query_counts(self, tensors: Tensors) -> Tensor:
        """A sequence that does not run has no row in q."""
        if "running" in tensors:
            return (tensors["running"] != 0).int()
        return tensors.get("lengths", torch.ones_like(tensors["contexts"]))

    def _blocks(self, cache: Tensor, q: Tensor) -> Tensor:
        """Returns the cache as `[blocks, block size, heads, head size]`."""
        if self.fractal:
            return torch.unflatten(from_nz(cache), 2, (-1, q.shape[2]))
        return cache.transpose(1, 2) if self.input_layout == BNSD else cache

    def compute(self, *inputs: Tensor) -> list[Tensor]:
        if self.all_int8:
            raise Unsupported("PagedAttention with int8 queries (quantType 2 and 3)")
        tensors = self.named(inputs)
        q = tensors["q"].float().unflatten(1, (self._splits, -1)).flatten(0, 1)
        keys = self._blocks(tensors["k_cache"], q)
        values = keys[..., : self.mla_v_head_size] if self.latent else self._blocks(inputs[2], q)
        mask = self._layout.unfold(tensors["mask"]) if self.mask_type else None
        out, start = q.new_zeros(*q.shape[:2], values.shape[3]), 0
        for sequence, (count, context) in enumerate(self.sequences(tensors)):
            rows, table = slice(start, start + count), tensors["tables"][sequence]
            start += count
            k = self._dequantized(paged(keys, table, context), "k", tensors, sequence)
            v = self._dequantized(paged(values, table, context), "v", tensors, sequence)
            bias = None if mask is None else self._bias(mask, sequence, rows, context)
            if "razor" in tensors:
                bias = paged(tensors["razor"], table, context) * self.qk_scale
            factor = tensors["log_n"][sequence] if "log_n" in tensors else 1
            if count:
                out[rows] = self.attend(q[rows] * factor, k, v, bias)
        return [out.view(len(tensors["q"]), self.head_num, -1)]

    def _dequantized(self, stored: Tensor, side: str, tensors: Tensors, sequence: int) -> Tensor:
        if not self.quant_type:
            return stored
        scale = tensors[f"{side}_descale"]
        if scale.dtype == torch.int64:  # The low word holds a float32.
            scale = scale.int().view(torch.float32)
        offset = tensors.get(f"{side}_offset", torch.zeros_like(scale))
        scale, offset = (
            channels.view(self._splits, *stored.shape[1:])[sequence % self._splits]
            for channels in (scale, offset)
        )
        return (stored.float() + offset) * scale

    def _bias(self, mask: Tensor, sequence: int, rows: slice, context: int) -> Tensor:
        count = rows.stop - rows.start
        if self.mask_type in (_FREE, _COMPRESSED):
            return masks.causal(count, context, mask.device)
        if not self.calc_type:
            rows = slice(1)
        elif self.mask_type == _NORMAL:
            rows = slice(context - count, context)
        bias = self._layout.bias(mask, sequence // self._splits, rows, context)
        return bias.chunk(self._splits)[sequence % min(self._splits, len(bias))]

    def sequences(self, tensors: Tensors) -> list[tuple[int, int]]:
        return list(
            zip(self._query_counts(tensors).tolist(), tensors["contexts"].tolist(), strict=True)
        )

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        specs = self.named(inputs)
        queries, heads, size = specs["q"].shape
        scores = heads * (queries if self.calc_type else 1)
        return 16 * self._longest_context(specs) * (scores + self.kv_heads * size)

    # Authoring

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        size, batch = round_up(min(width, 128)), min(rows, 64)
        heads = 2 * min(-(-width // 256), 16)
        params = {"headNum": heads, "kvHeadNum": 2, "qkScale": round(size**-0.5, 4)}
        q, cache = (batch, heads, size), (2 * batch, 128, 2, size)
        lists = [(batch, 2), (batch,)]
        plain, channels = [q, cache, cache, *lists], (2 * size,)
        yield Example("Grouped", params, plain)
        yield Example("Masked", {**params, "maskType": _NORMAL}, [*plain, (batch, 1, 200)])
        yield Example("Alibi", {**params, "maskType": _ALIBI}, [*plain, (batch, heads, 1, 200)])
        several = [(3 * batch, heads, size), *plain[1:], (3 * batch, 200), (batch,)]
        yield Example("Speculative", {**params, "calcType": 1, "maskType": _SPECULATIVE}, several)
        yield Example(
            "Int8Cache", {**params, "quantType": INT8_CACHE}, [*plain, channels, channels]
        )
        yield Example("LogN", {**params, "scaleType": LOG_N}, [*plain, (batch,)])
        yield Example("Resting", {**params, "batchRunStatusEnable": True}, [*plain, (batch,)])
        by_head = (2 * batch, 2, 128, size)
        yield Example("Bnsd", {**params, "inputLayout": BNSD}, [q, by_head, by_head, *lists])
        latent = {**params, "kvHeadNum": 1, "mlaVHeadSize": size // 2}
        yield Example("Latent", latent, [q, (2 * batch, 128, 1, size), *lists])
        one = (4 * batch, 128, 1, size)
        compressed = [q, one, one, (2 * batch, 2), (2 * batch,), one[:2]]
        yield Example("Compressed", {**params, "compressType": _ROPE_HEADS}, compressed)

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        params, cache = {"headNum": 1, "kvHeadNum": 1, "qkScale": 0.05}, (2, 256, 1, 512)
        yield Example("WideHeadsLongBlocks", params, [(1, 1, 512), cache, cache, (1, 2), (1,)])


def _check_small_block(head_size: int, block_size: int) -> None:
    require(head_size <= 256, DIM, "in this mode, the head size is at most 256")
    require(head_size * block_size <= 128 * 128, DIM, "a block of one head is at most 128 by 128")
