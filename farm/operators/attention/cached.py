"""SelfAttention's calcTypes 0 to 2: new tokens join a cache of sequences, and attend to it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, MemoryFormat, Shape, TensorSpec
from farm.operators.attention import masks
from farm.operators.attention.common import (
    BNSD,
    LOG_N,
    Kinds,
    Specs,
    Tensors,
    even_lengths,
    present,
)
from farm.operators.attention.forms import (
    COMPRESSED,
    DECODER,
    SLOPED,
    WINDOW_COMPRESSED,
    Form,
)
from farm.operators.checks import DIM, DIM_NUM, DTYPE, PARAM, SIZE, require
from farm.operators.nz import BLOCK, from_nz
from farm.operators.signature import F16, F32, SignatureSlot, nz
from farm.operators.values import defined_if, integers_for, is_legal, uniform_for, within
from farm.tensors.draws import Draws

_LISTS = ("ends", "lengths", "layer", "running")


class Cached(Form):
    """`ends` is tokenOffset: each sequence's length with its new tokens."""

    @property
    def _filled(self) -> bool:
        """The caches already hold the new keys and values."""
        return self.kvcache_cfg == 1

    def check_params(self) -> None:
        super().check_params()
        require(self.mask_type not in SLOPED, PARAM, "masks 4 to 6 need calcType 3 or 4")
        if self.calc_type == DECODER:
            require(self.mask_type != WINDOW_COMPRESSED, PARAM, "a decoder excludes mask 8")
        if self.input_layout == BNSD:
            require(self._filled, PARAM, "with a cache, BNSD needs kvcacheCfg 1")
            require(self.mask_type, PARAM, "with a cache, BNSD needs a mask")

    @property
    def roles(self) -> list[str]:
        return present(
            q=True,
            k=not self._filled,
            v=not self._filled,
            k_cache=True,
            v_cache=True,
            mask=self.masked,
            ends=True,
            lengths=True,
            layer=True,
            running=self.batch_run_status_enable,
            log_n=self.scale_type == LOG_N,
        )

    def kinds(self, dtype: DType) -> list[Kinds]:
        stored: list[tuple[DType | SignatureSlot, ...]] = [
            (dtype, dtype, F32),
            (nz(dtype), dtype, F16),
            (nz(dtype), nz(dtype), F16),
        ]
        return [
            {
                **dict.fromkeys("qkv", dtype),
                "k_cache": cache,
                "v_cache": cache,
                "mask": mask,
                "log_n": log_n,
            }
            for cache, mask, log_n in (stored[::-1] if self.fractal else stored)
        ]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        specs = self.named(inputs)
        q, due = specs["q"].shape, MemoryFormat.FRACTAL_NZ if self.fractal else MemoryFormat.ND
        require(specs["k_cache"].format is due, DTYPE, "the caches are nd on a 910B, else NZ")
        if "log_n" in specs:
            self.check_log_n(specs["log_n"])
        if self.input_layout == BNSD:
            self._check_bnsd(specs)
            return [q]
        sizes = self._head_sizes(specs)
        self.check_head_sizes(*sizes)
        self.check_window_mask(specs)
        self._check_ranks(specs)
        keys, values = specs["k_cache"].shape, specs["v_cache"].shape
        if not self._filled:
            widths = [_width(specs[role].shape) for role in "kv"]
            stored = [self._cache_width(keys), self._cache_width(values)]
            require(widths == stored, DIM, "k and v are as wide as their caches")
            require(
                not any(width % 16 for width in widths), DIM, "k and v are multiples of 16 wide"
            )
        require(keys[:-1] == values[:-1], DIM, "the caches differ only in width")
        _check_batch(specs, keys[0 if self.batch_run_status_enable else 1])
        heads = q[2] if len(q) == 4 and not self._filled else self.head_num
        return [(*q[: len(q) // 2], _width(q) if self.fractal else heads * sizes[1])]

    def _head_sizes(self, specs: Specs) -> list[int]:
        if not self._filled:
            return [self.head_size(specs[role], merged=specs["k"].rank == 2) for role in "kv"]
        widths = [self._cache_width(specs[role].shape) for role in ("k_cache", "v_cache")]
        return [self.head_size(TensorSpec(F16, (width,)), merged=True) for width in widths]

    def _cache_width(self, cache: Shape) -> int:
        return cache[2] * cache[4] if self.fractal and len(cache) == 5 else cache[-1]

    def _check_ranks(self, specs: Specs) -> None:
        news = {specs[role].rank for role in "qkv" if role in specs}
        require(news <= {2, 4}, DIM_NUM, "q, k and v have rank 2 or 4")
        due = 5 if self.fractal else 3 if self.batch_run_status_enable else 4
        ranks = specs["k_cache"].rank == specs["v_cache"].rank == due
        require(ranks, DIM_NUM, "a cache has rank 4; 5 in NZ, and 3 with batchRunStatus")
        if self.masked and not self.fractal:
            require(2 <= specs["mask"].rank <= 4, SIZE, "the mask has rank 2 to 4")
        _check_lists(specs)

    def _check_bnsd(self, specs: Specs) -> None:
        q, cache = specs["q"].shape, specs["k_cache"].shape
        ranks = (len(q), len(cache), specs["v_cache"].rank) == (4, 5, 5)
        require(ranks, DIM_NUM, "in BNSD, q has rank 4 and the caches rank 5")
        if self.masked and not self.fractal:
            require(2 <= specs["mask"].rank <= 4, DIM_NUM, "in BNSD, the mask has rank 2 to 4")
        _check_lists(specs)
        require(cache == specs["v_cache"].shape, DIM, "in BNSD, both caches have the same shape")
        batch, heads, _, size = q
        due = (
            (batch * self.kv_heads, size / BLOCK, BLOCK)
            if self.fractal
            else (batch, self.kv_heads, size)
        )
        fits = (cache[1], cache[2], cache[4]) == due
        require(fits, DIM, "in BNSD, the caches have q's batch and head size, and kvHeadNum heads")
        require(heads == self.head_num, DIM, "in BNSD, q has headNum heads")
        require(size <= 256, DIM, "in BNSD, the head size is at most 256")
        _check_batch(specs, batch)

    def _coherent(self, specs: Specs) -> bool:
        """Says whether the shapes meet the conditions that the library assumes and does not
        check.
        """
        q, size = specs["q"].shape, self._head_sizes(specs)[0]
        news = {_tokens(specs[role].shape) for role in "qkv" if role in specs}
        padded = len(q) == 2 or q[0] == specs["ends"].elements
        widths = _width(q), self._cache_width(specs["k_cache"].shape)
        return len(news) == 1 and padded and widths == (self.head_num * size, self.kv_heads * size)

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        """Most rows declare tensors that do not form a legal call.

        Those rows get a small legal one.
        """
        plain = not (self.fractal or self.input_layout == BNSD or self.batch_run_status_enable)
        if (
            not plain
            or not is_legal(self, inputs)
            or self._coherent(specs := self.specs_of(inputs))
        ):
            return {}
        layers, batch, longest, _ = specs["k_cache"].shape
        tokens, size = _tokens(specs["q"].shape), self._head_sizes(specs)[0]
        width = self.kv_heads * size
        shapes: dict[str, Shape] = {
            "q": (tokens, self.head_num * size),
            **dict.fromkeys("kv", (tokens, width)),
            **dict.fromkeys(
                ("k_cache", "v_cache"), (min(layers, 2), batch, min(longest, 256), width)
            ),
        }
        return self.numbered(
            {
                role: replace(specs[role], shape=shapes[role])
                for role in shapes.keys() & specs.keys()
            }
        )

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        specs, made = self.specs_of(inputs), self.activations(inputs, draws)
        declared, cache = self.named(inputs), specs["k_cache"].shape
        lengths = even_lengths(_tokens(specs["q"].shape), specs["ends"].elements)
        room = cache[-2]
        # A triangular mask starts at the first key, so it suits only sequences with no past.
        triangular = self.is_triu_mask or self.mask_type >= COMPRESSED
        if self.masked and triangular:
            room, made["mask"] = 0, self.causal_mask(specs["mask"])
        elif self.masked:
            layout = self.layout(specs["mask"].dtype)
            room = min(room, layout.extent(specs["mask"].shape)[3])
            made["mask"] = layout.make(specs["mask"], partial(masks.scattered, rng=draws.uniform))
        made["lengths"] = lengths
        made["ends"] = torch.maximum(lengths, draws.integers(lengths.shape, room // 4, room + 1))
        made["layer"] = integers_for(declared["layer"], 0, cache[0], draws)
        if "running" in specs:
            made["running"] = integers_for(declared["running"], 1, 2, draws)
        if "log_n" in specs:
            made["log_n"] = uniform_for(declared["log_n"], 1, 2, draws)
        return self.numbered(made)

    def check_sequences(self, tensors: Tensors) -> None:
        specs = {role: TensorSpec(F16, tuple(tensor.shape)) for role, tensor in tensors.items()}
        defined_if(
            self._coherent(specs), "q, k, v and the caches agree with each other and OpParam"
        )
        cache, ends, lengths = tensors["k_cache"], tensors["ends"], tensors["lengths"]
        defined_if(within(tensors["layer"], 0, len(cache)), "layerId is one of the caches' layers")
        inside = (lengths >= 0) & (lengths <= ends) & (ends <= cache.shape[-2])
        defined_if(inside.all(), "0 <= seqLen <= tokenOffset <= the caches' length")
        defined_if(
            lengths.sum() == _tokens(tensors["q"].shape), "seqLen sums to the number of tokens"
        )
        defined_if(len(tensors.get("log_n", ends)) >= len(ends), "logN covers every sequence")
        if self.masked and not self._implied:
            layout = self.layout(tensors["q"].dtype)
            layout.check(tensors["mask"], len(ends), int(lengths.max()), int(ends.max()))

    @property
    def _implied(self) -> bool:
        """The kernel builds a causal mask, whatever it is given."""
        compressed = self.mask_type in (COMPRESSED, WINDOW_COMPRESSED)
        return compressed or (bool(self.mask_type) and not self.masked)

    def weigh(self, scores: Tensor) -> Tensor:
        scores = scores * (self.q_scale * self.qk_scale)
        return scores.clamp(self.clamp_min, self.clamp_max) if self.clamp_type else scores

    def attention(self, tensors: Tensors) -> Tensor:
        q, lengths = tensors["q"], tensors["lengths"].tolist()
        layout = self.layout(q.dtype)
        mask = layout.unfold(tensors["mask"]) if self.masked else None
        keys, values = (self._contexts(tensors, side) for side in "kv")
        queries = q.float().reshape(_tokens(q.shape), self.head_num, -1).split(lengths)
        out = []
        for sequence, (new, k, v) in enumerate(zip(queries, keys, values, strict=True)):
            bias = None
            if self._implied:
                bias = masks.causal(len(new), len(k), q.device, self.window_size)
            elif mask is not None:
                bias = layout.bias(mask, sequence, slice(len(new)), len(k))
            factor = tensors["log_n"][sequence] if "log_n" in tensors else 1
            out.append(self.attend(new * factor, k, v, bias))
        return torch.cat(out).reshape(*q.shape[: q.dim() // 2], -1)

    def _contexts(self, tensors: Tensors, side: str) -> list[Tensor]:
        """Returns each sequence's keys or values, from its first position to its newest."""
        layer = tensors[f"{side}_cache"][int(tensors["layer"][0])]
        layer = from_nz(layer) if self.fractal else layer
        contexts = [rows[:end] for rows, end in zip(layer, tensors["ends"].tolist(), strict=True)]
        if not self._filled:
            news = tensors[side].reshape(-1, layer.shape[2]).split(tensors["lengths"].tolist())
            contexts = [
                torch.cat([context[: len(context) - len(new)], new])
                for context, new in zip(contexts, news, strict=True)
            ]
        return [context.unflatten(1, (self.kv_heads, -1)) for context in contexts]

    @property
    def updates(self) -> list[int]:
        """A kernel appends to the caches. Only the attention is compared."""
        return [] if self._filled else [3, 4]

    def sequences(self, tensors: Tensors) -> list[tuple[int, int]]:
        return list(zip(tensors["lengths"].tolist(), tensors["ends"].tolist(), strict=True))

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        specs = self.named(inputs)
        queries = -(-_tokens(specs["q"].shape) // specs["ends"].elements)
        return 16 * self.head_num * queries * specs["k_cache"].shape[-2]


def _check_lists(specs: Specs) -> None:
    flat = all(specs[role].rank == 1 for role in _LISTS if role in specs)
    require(flat, DIM_NUM, "tokenOffset, seqLen, layerId and batchRunStatus have rank 1")


def _check_batch(specs: Specs, batch: int) -> None:
    lengths = {specs[role].elements for role in _LISTS if role in specs and role != "layer"}
    require(lengths == {batch}, DIM, "tokenOffset and seqLen have an item for each sequence")


def _tokens(new: Shape) -> int:
    return math.prod(new[: len(new) // 2])


def _width(new: Shape) -> int:
    return math.prod(new[len(new) // 2 :])
