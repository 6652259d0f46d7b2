"""Writing keys and values into their caches: ReshapeAndCache, KvCache and BlockCopy."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import MemoryFormat, Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators.base import Example, operator
from farm.operators.checks import DIM, DIM_NUM, DTYPE, FORMAT, PARAM, require, require_shapes
from farm.operators.nz import BLOCK, from_nz, round_up, strip_width
from farm.operators.signature import BF16, F16, I8, I32, Signature, nz, takes
from farm.operators.slicing import Mover
from farm.operators.values import (
    defined_if,
    distinct,
    integers_for,
    is_legal,
    uneven_lengths,
    within,
)
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import total_bytes

_BOTH, _KEY_ONLY, _BOTH_IN_NZ = range(3)
_ROPE_HEADS = 2


@operator
class ReshapeAndCache(Mover):
    """Puts each token's key and value into its slot of a paged cache. Negative slots are none."""

    compress_type: int = 0
    kv_cache_cfg: int = _BOTH

    @property
    def _count(self) -> int:
        """The inputs are this many sets of tokens, as many caches, and then the slots."""
        return 1 if self.kv_cache_cfg == _KEY_ONLY else 2

    @property
    def _recent(self) -> bool:
        return self.soc.has.nd_cube

    @property
    def _fractal(self) -> bool:
        return self.kv_cache_cfg == _BOTH_IN_NZ or not self._recent

    def check_params(self) -> None:
        require(self.compress_type in (0, 1, 2), PARAM, "compressType is 0, 1 or 2")
        require(self.kv_cache_cfg in (0, 1, 2), PARAM, "kvCacheCfg is 0, 1 or 2")
        if self.compress_type:
            require(self.soc is Soc.ASCEND_910B, PARAM, "compression needs a 910B")
            require(self.kv_cache_cfg == _BOTH, PARAM, "compression needs kvCacheCfg 0")
        if not self._recent:
            require(self.kv_cache_cfg != _KEY_ONLY, PARAM, "kvCacheCfg 1 needs a 910B or a 950")

    def signatures(self) -> list[Signature]:
        dtypes = (F16, BF16) if self.compress_type == _ROPE_HEADS else (F16, BF16, I8)
        if self._fractal:
            mixed = [(key, value) for key in dtypes for value in (F16, BF16)]
            pairs = mixed if self._recent else [(dtype, dtype) for dtype in dtypes]
            return [takes(k, v, nz(k), nz(v), I32).gives(nz(k), nz(v)) for k, v in pairs]
        lists = [I32] * (2 + self.compress_type if self.compress_type else 1)
        sets = [[dtype] * self._count for dtype in dtypes]
        return [takes(*tensors, *tensors, *lists).gives(*tensors) for tensors in sets]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        count = self._count
        news, caches, slots = inputs[:count], inputs[count : 2 * count], inputs[2 * count]
        ranks = [spec.rank for spec in (*news, *caches, slots)]
        due = [3] * count + [4] * count + [1]
        require(ranks == due, DIM_NUM, "tokens have rank 3, caches rank 4 and the slots rank 1")
        if count == 1:
            require(slots.shape == news[0].shape[:1], DIM, "there is a slot for each token")
        require(news[0].shape[:2] == news[-1].shape[:2], DIM, "key and value have equal T and H")
        first, last = map(self._blocks, (caches[0].shape, caches[-1].shape))
        require(first == last, DIM, "both caches have the same number and size of blocks")
        if self.compress_type or not self._recent:
            require(news[0].shape == news[1].shape, DIM, "key and value have the same head size")
        for new, cache in zip(news, caches, strict=True):
            self._check_cache(new, cache.shape)
        return [cache.shape for cache in caches]

    def _check_cache(self, new: TensorSpec, cache: Shape) -> None:
        _, heads, size = new.shape
        if self._fractal:
            require(cache[2] % BLOCK == 0, DIM, "an NZ block has a multiple of 16 slots")
            width = strip_width(new.dtype.itemsize) if self._recent else BLOCK
            fits = (cache[1] * width, cache[3]) == (heads * size, width)
            require(fits, DIM, "an NZ cache holds each token in strips of 16, or 32 for int8")
        elif self.compress_type:
            require(cache[2:] == (1, size), DIM, "a compressed cache holds one head in each slot")
            require(size % 32 == 0, DIM, "with compression, the head size is a multiple of 32")
        else:
            require(cache[2:] == (heads, size), DIM, "a cache has its tokens' heads and head size")

    def _blocks(self, cache: Shape) -> tuple[int, int]:
        """Returns the number of blocks, and the number of slots in each."""
        return cache[0], cache[2 if self._fractal else 1]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        room = math.prod(self._blocks(inputs[self._count].spec.shape))
        count = inputs[2 * self._count].spec.elements
        slots = draws.permutation(max(room, count))[:count]
        return _all_of_int8(inputs, draws) | {2 * self._count: slots.masked_fill(slots >= room, -1)}

    def check_values(self, *inputs: Tensor) -> None:
        if self.compress_type:
            return
        slots = inputs[2 * self._count]
        defined_if(len(slots) >= len(inputs[0]), "there is a slot for each token")
        room = math.prod(self._blocks(inputs[self._count].shape))
        defined_if(slots.max() < room, "each slot lies in the cache")
        defined_if(distinct(slots[slots >= 0]), "no two tokens share a slot")

    def compute(self, *inputs: Tensor) -> list[Tensor]:
        if self.compress_type:
            raise Unsupported("ReshapeAndCache with compressed heads")
        *tensors, slots = inputs
        news, caches = tensors[: self._count], [cache.clone() for cache in tensors[self._count :]]
        (tokens,) = torch.where(slots[: len(news[0])] >= 0)
        for new, cache in zip(news, caches, strict=True):
            blocks = cache.transpose(1, 2) if self._fractal else cache
            size = blocks.shape[1]
            places = slots[tokens] // size, slots[tokens] % size
            blocks[places] = new[tokens].view(len(tokens), *blocks.shape[2:])
        return caches

    @property
    def aliases(self) -> dict[int, int]:
        return {output: self._count + output for output in range(self._count)}

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        news, slots = inputs[: self._count], inputs[-1]
        kept = int((slots[: len(news[0])] >= 0).sum())
        return total_bytes(slots) + 2 * kept * total_bytes(*(new[:1] for new in news))

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        size = min(width, 128)
        heads, blocks = min(-(-width // size), 16), rows // BLOCK + 2
        new, cache = (rows, heads, size), (blocks, BLOCK, heads, size)
        yield Example("KeyAndValue", {}, [new, new, cache, cache, (rows,)])
        yield Example("KeyOnly", {"kvCacheCfg": _KEY_ONLY}, [new, cache, (rows,)])
        size = round_up(size)
        new, cache = (rows, heads, size), (blocks, heads * size // BLOCK, BLOCK, BLOCK)
        yield Example("Nz", {"kvCacheCfg": _BOTH_IN_NZ}, [new, new, cache, cache, (rows,)])

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        for name, value, cache in (
            ("CompressedHeadSizes", (4, 2, 64), (4, 16, 1, 32)),
            ("CompressedHeads", (4, 2, 32), (4, 16, 2, 32)),
        ):
            shapes = [(4, 2, 32), value, cache, cache, (8,), (8,), (4,)]
            yield Example(name, {"compressType": 1}, shapes)
        odd = [*[(4, 2, 48)] * 2, *[(4, 16, 1, 48)] * 2, (8,), (8,), (4,)]
        yield Example("CompressedUnaligned", {"compressType": 1}, odd)


@operator
class KvCache(Mover):
    """Appends each sequence's new rows to its past in one layer. Only a 910B has no NZ here."""

    @property
    def _fractal(self) -> bool:
        return self.soc is not Soc.ASCEND_910B

    def signatures(self) -> list[Signature]:
        kinds = (nz(F16), F16, I8) if self._fractal else (F16, I8, nz(F16))
        return [takes(kind, I32, kind, I32, I32) for kind in kinds]

    def infer(
        self,
        new: TensorSpec,
        layer: TensorSpec,
        past: TensorSpec,
        ends: TensorSpec,
        lengths: TensorSpec,
    ) -> list[Shape]:
        lists = layer.rank == ends.rank == lengths.rank == 1
        if self._fractal:
            nz_ranks = lists and (new.rank, past.rank) == (4, 5)
            require(nz_ranks, DIM, "in NZ, newKv has rank 4, past rank 5 and the others rank 1")
            hidden, stored = new.shape[1], past.shape[2]
        else:
            ranks = lists and new.rank in (2, 4) and past.rank == 4
            require(ranks, DIM_NUM, "newKv has rank 2 or 4, past rank 4 and the others rank 1")
            hidden, stored = math.prod(new.shape[new.rank // 2 :]), past.shape[3]
        require(stored * past.dtype.itemsize % 32 == 0, DIM, "past's width is whole 32-byte blocks")
        require(hidden == stored, DIM, "newKv is as wide as past")
        each = ends.shape == lengths.shape == past.shape[1:2]
        require(each, DIM, "tokenOffset and seqLen have an item for each sequence")
        return []

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        """Rows seldom declare tensors that fit together.

        Where they do not, the shape of the past decides.
        """
        if len(inputs) != 5 or inputs[2].spec.rank != 4 or is_legal(self, inputs):
            return {}
        (layers, batch, longest, hidden), dtype = inputs[2].spec.shape, inputs[2].spec.dtype
        tokens, lists = inputs[0].spec.shape[0], TensorSpec(I32, (batch,))
        new, past = TensorSpec(dtype, (tokens, hidden)), TensorSpec(dtype, inputs[2].spec.shape)
        if self._fractal:
            strips = -(-hidden // BLOCK)
            new = TensorSpec(dtype, (1, strips, round_up(tokens), BLOCK), MemoryFormat.FRACTAL_NZ)
            past = TensorSpec(
                dtype, (layers, batch, strips, longest, BLOCK), MemoryFormat.FRACTAL_NZ
            )
        return dict(enumerate([new, TensorSpec(I32, (1,)), past, lists, lists]))

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        new, past = inputs[0].spec.shape, inputs[2].spec.shape
        batch, longest = past[1], past[-2]
        lengths = uneven_lengths(min(self._tokens(new), batch * longest), batch, longest, draws)
        before = draws.integers((batch,), 0, longest + 1) % (longest - lengths + 1)
        layer = integers_for(inputs[1], 0, past[0], draws)
        return _all_of_int8(inputs, draws) | {1: layer, 3: before + lengths, 4: lengths}

    def _tokens(self, new: Shape) -> int:
        return new[0] * new[2] if self._fractal else math.prod(new[: len(new) // 2])

    def check_values(
        self, new: Tensor, layer: Tensor, past: Tensor, ends: Tensor, lengths: Tensor
    ) -> None:
        defined_if(within(layer, 0, len(past)), "layerId is one of past's layers")
        inside = (lengths >= 0) & (lengths <= ends) & (ends <= past.shape[-2])
        defined_if(inside.all(), "0 <= seqLen <= tokenOffset <= past's length")
        defined_if(lengths.sum() <= self._tokens(new.shape), "newKv has a row for each token")
        defined_if(
            not self._fractal or new.shape[3] == past.shape[4], "the strips are equally wide"
        )

    def compute(
        self, new: Tensor, layer: Tensor, past: Tensor, ends: Tensor, lengths: Tensor
    ) -> list[Tensor]:
        written = past.clone()
        sequences = written[int(layer[0])]
        if self._fractal:
            new, sequences = from_nz(new), sequences.transpose(1, 2)
        counts = lengths.tolist()
        pieces = new.reshape(-1, *sequences.shape[2:])[: sum(counts)].split(counts)
        for sequence, end, piece in zip(sequences, ends.tolist(), pieces, strict=True):
            sequence[end - len(piece) : end] = piece
        return [written]

    @property
    def updates(self) -> list[int]:
        return [2]

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        new, layer, _, *lists = inputs
        return total_bytes(new, new, layer, *lists)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        batch, hidden = min(rows, 4), round_up(min(width, 1024), 32)
        longest, lists = round_up(rows // batch + 8), [(batch,)] * 2
        yield Example("Plain", {}, [(rows, hidden), (1,), (2, batch, longest, hidden), *lists])
        strips = round_up(hidden // BLOCK)
        new, past = (1, strips, round_up(rows), BLOCK), (2, batch, strips, longest, BLOCK)
        yield Example("Nz", {}, [new, (1,), past, *lists])


@operator
class BlockCopy(Mover):
    """Copies each source block of both caches to its own run of the destinations."""

    def check_params(self) -> None:
        present = self.soc in (Soc.ASCEND_910B, Soc.ASCEND_310P)
        require(present, PARAM, "the operator needs a 910B or a 310P")

    def signatures(self) -> list[Signature]:
        return [takes(cache, cache, I32, I32, I32) for cache in (F16, BF16, I8, nz(F16))]

    def infer(
        self,
        keys: TensorSpec,
        values: TensorSpec,
        sources: TensorSpec,
        targets: TensorSpec,
        ends: TensorSpec,
    ) -> list[Shape]:
        require(keys.shape == values.shape, DIM, "both caches have the same shape")
        require(keys.rank == 4, DIM_NUM, "the caches have rank 4")
        require(sources.rank == targets.rank == 1, DIM_NUM, "src and dst have rank 1")
        require(ends.shape == sources.shape, DIM, "cumSum has an item for each source")
        few = max(sources.elements, targets.elements) <= keys.shape[0]
        require(few, DIM, "neither src nor dst lists more blocks than there are")
        return []

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        cache = inputs[0]
        if self.soc is Soc.ASCEND_910B:
            require(cache.format is MemoryFormat.ND, FORMAT, "a 910B copies no NZ caches")
            return
        require(cache.dtype is F16, DTYPE, "a 310P copies only float16")
        if cache.format is MemoryFormat.ND:
            whole = math.prod(cache.shape[1:]) % BLOCK == 0
            require(whole, DIM, "on a 310P, a block has a multiple of 16 elements")
        else:
            whole = cache.shape[3] == BLOCK and cache.shape[2] % BLOCK == 0
            require(whole, DIM, "an NZ block is made of 16 by 16 tiles")

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        blocks, sources, targets = (inputs[index].spec.shape[0] for index in (0, 2, 3))
        order = draws.permutation(blocks)
        # Where every block is a destination, the last is the only source, and so stays as it is.
        spare = draws.integers((sources,), min(targets, blocks - 1), blocks)
        ends = uneven_lengths(targets, sources, targets, draws).cumsum(0).int()
        return _all_of_int8(inputs, draws) | {2: order[spare], 3: order[:targets], 4: ends}

    def check_values(
        self, keys: Tensor, values: Tensor, sources: Tensor, targets: Tensor, ends: Tensor
    ) -> None:
        defined_if(within(torch.cat([sources, targets]), 0, len(keys)), "each block exists")
        ascending = within(ends, 0, len(targets) + 1) and (ends.diff() >= 0).all()
        defined_if(ascending, "cumSum ascends within dst")
        read, written = _copies(sources, targets, ends)
        clash = torch.isin(read, written[written != read]).any()
        defined_if(distinct(written) and not clash, "no block is written twice, or also read")

    def compute(
        self, keys: Tensor, values: Tensor, sources: Tensor, targets: Tensor, ends: Tensor
    ) -> list[Tensor]:
        read, written = _copies(sources, targets, ends)
        return [cache.index_put((written,), cache[read]) for cache in (keys, values)]

    @property
    def updates(self) -> list[int]:
        return [0, 1]

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        keys, values, *lists = inputs
        read, written = _copies(*lists)
        return total_bytes(*lists) + (len(read.unique()) + len(written)) * total_bytes(
            keys[0], values[0]
        )

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        blocks = rows // BLOCK + 4
        caches = [(blocks, BLOCK, -(-width // 256), min(width, 128))] * 2
        sources, targets = (blocks // 4,), (blocks // 2,)
        yield Example("OneToMany", {}, [*caches, sources, targets, sources])
        yield Example("OneToOne", {}, [*caches, targets, targets, targets])


def _copies(sources: Tensor, targets: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the block that each copy reads, and the one that it writes."""
    read = sources.repeat_interleave(ends.diff(prepend=ends.new_zeros(1)))
    return read, targets[: len(read)]


def _all_of_int8(inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
    """Rows give int8 tensors the ranges of floats, which would leave them all zero."""
    return {
        index: draws.uniform(tensor.spec.shape, -128, 128, torch.int8)
        for index, tensor in enumerate(inputs)
        if tensor.spec.dtype is I8
    }
