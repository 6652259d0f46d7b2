"""Many matrix products in one call: by groups along k, or by strides through flat tensors."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, PARAM, assume, require, require_910b, require_shapes
from farm.operators.nz import round_up
from farm.operators.signature import BF16, F16, F32, I64, Signature, takes
from farm.operators.values import defined_if
from farm.precision.rule import PrecisionType
from farm.tensors.draws import Draws


@operator
class GroupedMatmulInplaceAdd(Operator):
    transpose_a: bool = False
    transpose_b: bool = False

    def check_params(self) -> None:
        require_910b(self.soc)
        require(not self.transpose_b, PARAM, "transposeB is false")

    def signatures(self) -> list[Signature]:
        return [takes(dtype, dtype, I64, F32).gives(F32) for dtype in (F16, BF16)]

    def infer(
        self, x: TensorSpec, weight: TensorSpec, ends: TensorSpec, total: TensorSpec
    ) -> list[Shape]:
        ranks = (x.rank, weight.rank, ends.rank, total.rank)
        require(ranks == (2, 2, 1, 2), DIM, "the inputs have ranks 2, 2, 1 and 2")
        m, k = x.shape[::-1] if self.transpose_a else x.shape
        n, groups = weight.shape[1], ends.elements
        require(max(m, n) <= 65535, DIM, "m and n are at most 65535")
        require(k == weight.shape[0], DIM, "x and the weight have one k")
        require(groups <= 128, DIM, "there are at most 128 groups")
        fits = total.shape in ((groups * m, n), (m, groups * n))
        require(fits, DIM, "the accumulator holds one product for each group")
        return [total.shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        k, groups = inputs[1].spec.shape[0], inputs[2].spec.elements
        cuts = draws.integers((groups - 1,), 1, k - 1, torch.int64).sort().values
        return {2: torch.cat([cuts, torch.tensor([k])])}

    def check_values(self, x: Tensor, weight: Tensor, ends: Tensor, total: Tensor) -> None:
        steps = pairwise([0, *ends.tolist(), len(weight)])
        defined_if(all(start <= end for start, end in steps), "groupList ascends and ends within k")

    def compute(self, x: Tensor, weight: Tensor, ends: Tensor, total: Tensor) -> list[Tensor]:
        x, weight = self.wide(x.T if self.transpose_a else x), self.wide(weight)
        groups = pairwise([0, *ends.tolist()])
        products = torch.stack([x[:, start:end] @ weight[start:end] for start, end in groups])
        return [products.view(total.shape).add_(total)]

    @property
    def aliases(self) -> dict[int, int]:
        return {0: 3}

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.VECTOR_FUSION

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        ends = inputs[2]
        return 2 * int(ends[-1]) * (outputs[0].numel() // len(ends))

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        m = min(width, 128)
        yield Example("Stacked", {}, [(m, rows), (rows, width), (4,), (4 * m, width)])
        shapes = [(rows, m), (rows, width), (2,), (m, 2 * width)]
        yield Example("TransposedSideBySide", {"transposeA": True}, shapes)


def _window(flat: Tensor, start: int, shape: Shape, strides: Shape) -> Tensor:
    last = start + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    assume(min(*shape, *strides) >= 0 and last < len(flat), "each matrix lies inside its tensor")
    return flat[start:].as_strided(shape, strides)


@operator
class StridedBatchMatmul(Operator):
    """Lists have an item for each batch. `ld` steps to the next row, `stride` to the next head."""

    trans_a: bool | int = False
    trans_b: bool | int = False
    batch: int = 1
    head_num: int = 1
    m: list[int]
    n: list[int]
    k: list[int]
    lda: list[int]
    ldb: list[int]
    ldc: list[int]
    stride_a: list[int]
    stride_b: list[int]
    stride_c: list[int]

    def check_params(self) -> None:
        require_910b(self.soc)

    def signatures(self) -> list[Signature]:
        return [takes(F16, F16).gives(F16)]

    def infer(self, a: TensorSpec, b: TensorSpec) -> list[Shape]:
        require(len(self.m) == len(self.n) == self.batch, PARAM, "m and n have batch items")
        require(self.head_num > 0, PARAM, "headNum is positive")
        require(all(size > 0 for size in self.m + self.n), PARAM, "m and n are positive")
        require(self._length < 1 << 63, PARAM, "the output's length fits an int64")
        return [(self._length,)]

    @property
    def _length(self) -> int:
        return self.head_num * sum(m * n for m, n in zip(self.m, self.n, strict=True))

    def check_values(self, a: Tensor, b: Tensor) -> None:
        lists = (self.k, self.lda, self.ldb, self.ldc, self.stride_a, self.stride_b, self.stride_c)
        assume(min(map(len, lists)) >= self.batch, "each list has batch items")
        self._operands(a.flatten(), b.flatten())
        self._targets(torch.empty(self._length, device="meta"))

    def compute(self, a: Tensor, b: Tensor) -> list[Tensor]:
        a, b = self.wide(a).flatten(), self.wide(b).flatten()
        out = a.new_zeros(self._length)
        for targets, (left, right) in zip(self._targets(out), self._operands(a, b), strict=True):
            # Head by head, so that the last one wins where heads overlap.
            for target, product in zip(targets, left @ right, strict=True):
                target.copy_(product)
        return [out]

    def _operands(self, a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Returns the two matrices of each head, for each batch."""
        pairs, heads, start_a, start_b = [], self.head_num, 0, 0
        for i, (m, n, k) in enumerate(zip(self.m, self.n, self.k, strict=False)):
            steps_a = (1, self.lda[i]) if self.trans_a else (self.lda[i], 1)
            steps_b = (1, self.ldb[i]) if self.trans_b else (self.ldb[i], 1)
            left = _window(a, start_a, (heads, m, k), (self.stride_a[i], *steps_a))
            right = _window(b, start_b, (heads, k, n), (self.stride_b[i], *steps_b))
            pairs.append((left, right))
            start_a, start_b = start_a + heads * m * k, start_b + heads * k * n
        return pairs

    def _targets(self, out: Tensor) -> list[Tensor]:
        """Returns the part of the output that the heads of each batch write."""
        parts, start = [], 0
        for m, n, row, head in zip(self.m, self.n, self.ldc, self.stride_c, strict=False):
            parts.append(_window(out, start, (self.head_num, m, n), (head, row, 1)))
            start += self.head_num * m * n
        return parts

    def reconcile(
        self, inputs: Sequence[Tensor], actual: Sequence[Tensor], expected: Sequence[Tensor]
    ) -> list[Tensor]:
        """Cells that no stride reaches may hold anything."""
        written = torch.zeros(self._length, dtype=torch.bool)
        for targets in self._targets(written):
            targets.fill_(True)
        return [torch.where(written, expected[0], actual[0])]

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        operands = self._operands(inputs[0].flatten(), inputs[1].flatten())
        return sum(2 * left.numel() * right.shape[-1] for left, right in operands)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        size = min(128, round_up(width))
        heads, lengths = -(-width // (8 * size)), [rows, -(-rows // 3)]
        params = {"transA": 0, "transB": 1, "batch": 2, "headNum": heads}
        lists = {"m": lengths, "n": lengths, "k": [size] * 2}
        lists |= {"lda": [heads * size] * 2, "ldb": [heads * size] * 2, "ldc": lengths}
        lists |= {"strideA": [size] * 2, "strideB": [size] * 2, "strideC": [s * s for s in lengths]}
        yield Example("Scores", params | lists, [(sum(lengths), heads * size)] * 2)

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        legal = next(cls.examples(16, 16))
        huge = {"m": [1 << 30] * 2, "n": [1 << 30] * 2, "headNum": 16}
        yield Example("OutputOverflows", {**legal.params, **huge}, legal.shapes)
