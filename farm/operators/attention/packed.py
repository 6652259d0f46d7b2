"""SelfAttention's calcType 3: a prefill whose sequences lie end to end, with no cache."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.attention import masks
from farm.operators.attention.common import (
    BNSD,
    INT8_OFFLINE,
    LOG_N,
    Kinds,
    Specs,
    Tensors,
    even_lengths,
    present,
)
from farm.operators.attention.forms import (
    ALIBI,
    COMPRESSED,
    HIGH_PRECISION,
    NONE,
    NORMAL,
    SLOPED,
    WINDOW,
    WINDOW_COMPRESSED,
    Form,
)
from farm.operators.checks import DIM, DIM_NUM, PARAM, SIZE, require
from farm.operators.signature import BF16, BOOL, F16, F32, I8, I32, U8, SignatureSlot, nz
from farm.operators.values import defined_if
from farm.socs import Soc
from farm.tensors.draws import Draws

_DESCALES = ("qk_descale", "pv_descale", "p_scale")


class Packed(Form):
    """Lengths are `[B]`, or `[2, B]` for queries and keys apart. qScale and clamps do nothing."""

    seq_len: list[int] = Field(default=[])
    """The lengths that a row wants drawn. The library has no such parameter."""

    def check_params(self) -> None:
        super().check_params()
        require(self.kvcache_cfg == 0, PARAM, "calcType 3 excludes kvcacheCfg 1")
        if self.latent:
            known = self.mask_type in (NONE, NORMAL, WINDOW, WINDOW_COMPRESSED)
            require(known, PARAM, "MLA takes only masks 0, 1, 7 and 8")
            require(not self.clamp_type, PARAM, "MLA excludes clamping")
        if self.input_layout == BNSD:
            require(self.soc is Soc.ASCEND_910B, PARAM, "calcType 3 in BNSD needs a 910B")
            plain = self.mask_type == NONE and self.kernel_type != HIGH_PRECISION
            require(plain, PARAM, "calcType 3 in BNSD excludes a mask and kernelType 1")

    @property
    def roles(self) -> list[str]:
        return present(
            q=True,
            k=True,
            v=not self.latent,
            mask=self.mask_type,
            lengths=True,
            slopes=self.mask_type in SLOPED,
            qk_descale=self.all_int8,
            qk_offset=self.all_int8,
            pv_descale=self.all_int8,
            pv_offset=self.all_int8,
            p_scale=self.quant_type == INT8_OFFLINE,
            log_n=self.scale_type == LOG_N,
        )

    @property
    def _flags_in_bytes(self) -> bool:
        return self.soc is Soc.ASCEND_950 and self.mask_type in (NORMAL, COMPRESSED)

    def kinds(self, dtype: DType) -> list[Kinds]:
        if self.input_layout == BNSD and dtype is not BF16:
            return []
        stored: Sequence[DType | SignatureSlot] = (
            (nz(dtype), dtype) if self.fractal else (dtype, nz(dtype))
        )
        if self.soc is Soc.ASCEND_950 or self.latent or self.all_int8:
            stored = (I8, BOOL, U8) if self._flags_in_bytes else (dtype,)
        factors = (F32,) if dtype is BF16 else (F16, F32) if self.fractal else (F32, F16)
        fixed = dict.fromkeys("qkv", I8 if self.all_int8 else dtype) | dict.fromkeys(_DESCALES, F32)
        return [
            {**fixed, "mask": mask, "slopes": slopes, "log_n": log_n}
            for mask, slopes, log_n in product(stored, factors, factors)
        ]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        specs = self.named(inputs)
        q, k, lengths = specs["q"], specs["k"], specs["lengths"]
        if "log_n" in specs:
            self.check_log_n(specs["log_n"])
        per_head = [specs[role].shape for role in (*_DESCALES, "slopes") if role in specs]
        if self.input_layout == BNSD:
            self._check_bnsd(q.shape, k.shape, specs["v"].shape, lengths)
            return [q.shape]
        value_size = self._check_heads(specs)
        self.check_window_mask(specs)
        if self.latent:
            require({q.rank, k.rank} <= {2, 3, 4}, SIZE, "with MLA, q and k have rank 2 to 4")
        else:
            alike = q.rank == k.rank == specs["v"].rank and q.rank in (2, 3)
            require(alike, SIZE, "q, k and v all have rank 2 or all rank 3")
            require(k.shape[:-1] == specs["v"].shape[:-1], DIM, "k and v differ only in width")
        require("slopes" not in specs or specs["slopes"].rank == 1, SIZE, "slopes has rank 1")
        _check_lengths(lengths)
        if self.soc is Soc.ASCEND_950:
            self._check_950(specs)
        if self.masked:
            self.check_prefill_mask(specs["mask"])
        each = all(shape == (self.head_num,) for shape in per_head)
        require(each, DIM, "slopes and scales have an item for each head")
        if q.rank == 3:
            return [(*q.shape[:2], value_size)]
        heads = q.shape[2] if q.rank == 4 else self.head_num
        return [(*q.shape[: q.rank // 2], heads * value_size)]

    def _check_heads(self, specs: Specs) -> int:
        """Gives the values' head size."""
        merged = specs["k"].rank == 2
        keys = self.head_size(specs["k"], merged=merged)
        values = self.mla_v_head_size if self.latent else self.head_size(specs["v"], merged=merged)
        if self.latent:
            require(values <= keys, DIM, "mlaVHeadSize is at most the keys' head size")
        if self.soc is Soc.ASCEND_950:
            require(specs["q"].shape[-1] == keys, DIM, "q has the keys' head size")
            known = keys == values or (keys, values) == (192, 128)
            require(known, DIM, "on a 950, unequal head sizes are 192 and 128")
        self.check_head_sizes(keys, values)
        return values

    def _check_950(self, specs: Specs) -> None:
        heads = specs["q"].shape[1], specs["k"].shape[1]
        require(heads == (self.head_num, self.kv_heads), DIM, "the heads are as in OpParam")
        if self._flags_in_bytes and specs["mask"].rank == 3:
            each = specs["mask"].shape[0] == specs["lengths"].shape[0]
            require(each, DIM, "a mask of rank 3 has a matrix for each sequence")

    def _check_bnsd(self, q: Shape, k: Shape, v: Shape, lengths: TensorSpec) -> None:
        require(len(q) == len(k) == 4, DIM_NUM, "in BNSD, q and k have rank 4")
        _check_lengths(lengths)
        require(k == v, DIM, "in BNSD, k and v have the same shape")
        require(q[0] == k[0] == lengths.shape[-1], DIM, "in BNSD, q, k and seqLen have one batch")
        heads = (q[1], k[1]) == (self.head_num, self.kv_heads)
        require(heads, DIM, "in BNSD, the heads are as in OpParam")
        require(q[3] == k[3] <= 256, DIM, "in BNSD, q and k have one head size, at most 256")

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        """Rows list more sequences than tokens, and give a 950 the tensors of a 910B."""
        if len(inputs) != len(self.roles):
            return {}
        specs = self.specs_of(inputs)
        tokens = _tokens(specs["q"].shape)
        if specs["lengths"].rank == 1 and specs["lengths"].elements > tokens:
            specs["lengths"] = TensorSpec(I32, (-(-tokens // 8),))
        if self._flags_in_bytes and specs["mask"].dtype in (F16, BF16):
            specs["mask"] = replace(specs["mask"], dtype=I8)
        if self.soc is Soc.ASCEND_950:
            for role, heads in zip("qkv", (self.head_num, *[self.kv_heads] * 2), strict=True):
                shape = specs[role].shape
                if len(shape) == 2 and shape[1] % heads == 0:
                    specs[role] = replace(specs[role], shape=(shape[0], heads, shape[1] // heads))
        return self.numbered(specs)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        specs, made = self.specs_of(inputs), self.activations(inputs, draws)
        shape = specs["lengths"].shape
        lengths = [even_lengths(_tokens(specs[role].shape), shape[-1]) for role in "qk"]
        if len(self.seq_len) == shape[-1]:
            lengths = [torch.tensor(self.seq_len, dtype=torch.int32)] * 2
        made["lengths"] = torch.stack(lengths) if len(shape) == 2 else lengths[0]
        if self.masked:
            made["mask"] = self.causal_mask(specs["mask"])
        return self.numbered(made)

    def check_sequences(self, tensors: Tensors) -> None:
        q, k, lengths = tensors["q"], tensors["k"], tensors["lengths"].expand(2, -1)
        totals = [_tokens(q.shape), _tokens(k.shape)]
        whole = lengths.min() >= 0 and lengths.sum(1).tolist() == totals
        defined_if(whole, "the lengths sum to the number of tokens")
        widths = q.numel() // totals[0] * self.kv_heads, k.numel() // totals[1] * self.head_num
        alike = widths[0] == widths[1] and (k.dim() == 2 or k.shape[-2] == self.kv_heads)
        defined_if(alike, "q and k have one head size, and the heads that OpParam names")
        if self.mask_type in (NORMAL, ALIBI, WINDOW):
            queries, keys = (0, 0) if self.mask_type == NORMAL else lengths.amax(1).tolist()
            self.layout(q.dtype).check(tensors["mask"], lengths.shape[1], queries, keys)

    def attention(self, tensors: Tensors) -> Tensor:
        q, k = _by_head(tensors["q"], self.head_num), _by_head(tensors["k"], self.kv_heads)
        v = k[..., : self.mla_v_head_size] if self.latent else _by_head(tensors["v"], self.kv_heads)
        queries, keys = tensors["lengths"].expand(2, -1).tolist()
        biases = self._biases(tensors.get("mask"), queries, keys)
        pieces = zip(q.split(queries), k.split(keys), v.split(keys), biases, strict=True)
        out = torch.cat([self.attend(*piece) for piece in pieces])
        shape = tensors["q"].shape
        return out if len(shape) == 3 else out.reshape(*shape[: len(shape) // 2], -1)

    def _biases(
        self, mask: Tensor | None, queries: Sequence[int], keys: Sequence[int]
    ) -> Iterator[Tensor | None]:
        if mask is None:
            yield from [None] * len(queries)
            return
        layout = self.layout(mask.dtype)
        unfolded = layout.unfold(mask)
        for sequence, (rows, columns) in enumerate(zip(queries, keys, strict=True)):
            covered = rows <= unfolded.shape[2] and columns <= unfolded.shape[3]
            if covered and self.mask_type not in (COMPRESSED, WINDOW_COMPRESSED):
                yield layout.bias(unfolded, sequence, slice(rows), columns)
            else:
                yield masks.causal(rows, columns, mask.device, self.window_size)

    def sequences(self, tensors: Tensors) -> list[tuple[int, int]]:
        return list(zip(*tensors["lengths"].expand(2, -1).tolist(), strict=True))

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        specs = self.named(inputs)
        longest = max(self.seq_len, default=_tokens(specs["k"].shape) // specs["lengths"].shape[-1])
        return 16 * self.head_num * longest**2


def _check_lengths(lengths: TensorSpec) -> None:
    require(lengths.rank <= 2, DIM_NUM, "seqLen has rank 1 or 2")
    require(lengths.rank == 1 or lengths.shape[0] == 2, DIM, "seqLen is [B] or [2, B]")


def _tokens(shape: Shape) -> int:
    return shape[0] * shape[1] if len(shape) == 4 else shape[0]


def _by_head(tensor: Tensor, heads: int) -> Tensor:
    return tensor.reshape(_tokens(tensor.shape), heads, -1)
