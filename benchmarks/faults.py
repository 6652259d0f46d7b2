"""Faults of each signature, each planted in several ways in the outputs of several operators."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import Rule

DTYPES = (torch.float16, torch.bfloat16, torch.float32)

_ROWS = (4, 7, 16, 17, 33, 48, 64, 100, 128, 257)
_COLUMNS = (33, 48, 64, 65, 96, 127, 128, 130, 256, 500, 1000, 1025)
_TILES = (8, 16, 32, 64, 128)


@dataclass
class Scene:
    """One operator's true output, about to be spoilt."""

    rng: random.Random
    dtype: torch.dtype
    expected: Tensor
    reduction: int | None = None

    def __post_init__(self) -> None:
        self.out = self.expected.to(self.dtype).float()
        self.matrix = self.out.view(-1, self.out.shape[-1])
        self.flat = self.out.view(-1)
        self.scale = float(self.expected.abs().mean())

    def between(self, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return math.exp(self.rng.uniform(math.log(low), math.log(high)))

    def scattered(self, low: float, high: float) -> Tensor:
        count = max(2, int(self.between(low, high) * len(self.flat)))
        return torch.randperm(len(self.flat))[:count]

    def remainder(self, length: int) -> int:
        """What a tile leaves over; or, where the length is aligned, a little."""
        left = [length % tile for tile in _TILES if 0 < length % tile < length / 3]
        return self.rng.choice(left or [1, max(1, length // 16), max(1, length // 8)])

    def spoil(self, *regions: Tensor) -> Tensor:
        """In one of the ways that skipped or misaddressed writes look."""
        change = self.rng.choice(
            [
                torch.zeros_like,
                torch.zeros_like,
                lambda part: torch.randn_like(part) * 2 * self.scale,
                lambda part: part + 2 * self.scale,
                lambda part: part * 2,
                lambda part: -part,
                lambda part: torch.full_like(part, 7.0),
                lambda part: self.expected.flatten()[torch.randint(len(self.flat), part.shape)],
            ]
        )
        for region in regions:
            region.copy_(change(region))
        return self.out

    def narrow_product(self, chunk: int) -> Tensor:
        """Replaces the operator by a matrix product that sums in a half type."""
        rows, columns = min(len(self.matrix), 32), min(self.matrix.shape[1], 65)
        self.reduction = self.rng.choice([512, 1024, 2048, 4096])
        low = self.rng.choice([-1, -5, 0])
        left, right = (
            torch.empty(shape).uniform_(low, max(1, -low)).to(self.dtype).float()
            for shape in ((rows, self.reduction), (self.reduction, columns))
        )
        self.expected = left.double() @ right.double()
        narrow = torch.float16 if self.dtype == torch.float32 else self.dtype
        total = torch.zeros(rows, columns, dtype=narrow)
        for start in range(0, self.reduction, chunk):
            total += (left[:, start : start + chunk] @ right[start : start + chunk]).to(narrow)
        return total


Way = Callable[[Scene], Tensor]
WAYS: dict[str | None, list[Way]] = defaultdict(list)
"""By the right name. Under None are faults that no signature describes."""


def plants(signature: str | None) -> Callable[[Way], Way]:
    def register(way: Way) -> Way:
        WAYS[signature].append(way)
        return way

    return register


@plants("all_zero")
def unwritten(s: Scene) -> Tensor:
    return s.out * s.rng.choice([0.0, -0.0])


@plants("all_nan")
def zero_over_zero(s: Scene) -> Tensor:
    return (s.out - s.out) / 0


@plants("all_inf")
def divided_by_zero(s: Scene) -> Tensor:
    return (s.out.abs() + 1 if s.rng.random() < 0.5 else s.out + 1e-9) / 0


@plants("overflow")
def scattered_infinities(s: Scene) -> Tensor:
    s.flat[s.scattered(0.0005, 0.3)] = math.inf
    return s.out


@plants("overflow")
def largest_outgrow_an_intermediate(s: Scene) -> Tensor:
    limit = s.flat.abs().quantile(1 - s.between(0.005, 0.4))
    return torch.where(s.out.abs() >= limit, s.out * math.inf, s.out)


@plants("overflow")
def saturated(s: Scene) -> Tensor:
    largest = s.rng.choice([65504, 60000, torch.finfo(s.dtype).max])
    places = s.scattered(0.001, 0.2)
    s.flat[places] = largest * s.flat[places].sign()
    return s.out


@plants("scaled")
def dropped_scale(s: Scene) -> Tensor:
    return s.out * s.rng.choice([2, 0.5, -1, 0.125, 1 / 127, 10, 1.1, 0.9, 1.05, math.sqrt(2)])


@plants("scaled")
def scale_before_rounding(s: Scene) -> Tensor:
    return s.expected * s.between(1.03, 50)


@plants("scaled")
def scale_of_each_channel(s: Scene) -> Tensor:
    return s.out * (0.5 + 2 * torch.rand(s.out.shape[-1]))


@plants("offset")
def added_constant(s: Scene) -> Tensor:
    return s.out + s.rng.choice([1, -1, 0.5, 0.25, 3, -10, 128])


@plants("offset")
def small_constant(s: Scene) -> Tensor:
    return s.expected + s.scale * s.between(0.03, 1)


@plants("offset")
def dropped_bias(s: Scene) -> Tensor:
    return s.out - s.scale * torch.randn(s.out.shape[-1])


@plants("transposed")
def written_by_columns(s: Scene) -> Tensor:
    return s.out.mT.reshape(s.out.shape)


@plants("transposed")
def read_by_columns(s: Scene) -> Tensor:
    return s.out.reshape(s.out.mT.shape).mT


@plants("transposed")
def square_transposed(s: Scene) -> Tensor:
    side = min(s.matrix.shape)
    s.expected = s.expected.view(s.matrix.shape)[:side, :side]
    return s.expected.T


@plants("transposed")
def outer_axes_swapped(s: Scene) -> Tensor:
    return s.out.transpose(0, 1).reshape(s.out.shape)


@plants("tail")
def last_columns(s: Scene) -> Tensor:
    return s.spoil(s.out[..., -s.remainder(s.out.shape[-1]) :])


@plants("tail")
def last_rows(s: Scene) -> Tensor:
    return s.spoil(s.out[..., -s.remainder(s.out.shape[-2]) :, :])


@plants("tail")
def last_elements(s: Scene) -> Tensor:
    return s.spoil(s.flat[-s.remainder(len(s.flat)) :])


@plants("tail")
def both_edges(s: Scene) -> Tensor:
    rows, columns = map(s.remainder, s.matrix.shape)
    return s.spoil(s.matrix[-rows:], s.matrix[:-rows, -columns:])


@plants("tail")
def unwritten_edge_holds_nan(s: Scene) -> Tensor:
    s.out[..., -s.remainder(s.out.shape[-1]) :] = math.nan
    return s.out


def _tiles(s: Scene) -> list[Tensor]:
    """Whole ones, but for the last of all."""
    rows, columns = s.matrix.shape
    height = s.rng.choice([side for side in (2, 8, 16, 32) if 2 * side <= rows][-2:])
    width = s.rng.choice([side for side in _TILES if 2 * side <= columns])
    return [
        s.matrix[row : row + height, column : column + width]
        for row in range(0, rows - height + 1, height)
        for column in range(0, columns - width + 1, width)
    ][:-1]


@plants("blocks")
def one_tile(s: Scene) -> Tensor:
    return s.spoil(s.rng.choice(_tiles(s)))


@plants("blocks")
def several_tiles(s: Scene) -> Tensor:
    tiles = _tiles(s)
    return s.spoil(*s.rng.sample(tiles, max(2, int(len(tiles) * s.between(0.03, 0.5)))))


@plants("blocks")
def one_core_idle(s: Scene) -> Tensor:
    cores = s.rng.choice([2, 3, 4, 8])
    chunks = s.flat.split(s.rng.choice([n for n in (16, 64, 256, 1024) if 8 * n <= len(s.flat)]))
    return s.spoil(*chunks[s.rng.randrange(cores - 1) :: cores])


@plants("blocks")
def band_of_rows(s: Scene) -> Tensor:
    bands = s.matrix.chunk(s.rng.choice([4, 8]))
    return s.spoil(s.rng.choice(bands[:-1]))


@plants("blocks")
def swapped_tiles(s: Scene) -> Tensor:
    first, second = s.rng.sample(_tiles(s), 2)
    held = first.clone()
    first.copy_(second)
    second.copy_(held)
    return s.out


@plants("garbage")
def noise(s: Scene) -> Tensor:
    return s.rng.choice([torch.randn_like, torch.rand_like])(s.out) * s.scale * s.between(0.3, 1000)


@plants("garbage")
def uninitialised_memory(s: Scene) -> Tensor:
    size = s.out.numel() * s.dtype.itemsize
    return torch.randint(256, (size,), dtype=torch.uint8).view(s.dtype).view(s.out.shape)


@plants("garbage")
def wrong_address(s: Scene) -> Tensor:
    shuffled = s.flat[torch.randperm(len(s.flat))]
    return s.rng.choice([shuffled, s.flat.roll(s.rng.randint(1, 31))]).view(s.out.shape)


@plants("sparse")
def slightly_off(s: Scene) -> Tensor:
    s.flat[s.scattered(0.001, 0.08)] *= 1 + s.between(0.02, 0.5)
    return s.out


@plants("sparse")
def nudged(s: Scene) -> Tensor:
    places = s.scattered(0.001, 0.08)
    s.flat[places] += torch.randn(len(places)).sign() * s.scale * s.between(0.05, 2)
    return s.out


@plants("sparse")
def every_nth(s: Scene) -> Tensor:
    s.flat[s.rng.randrange(10) :: s.rng.choice([13, 20, 37, 50, 97, 100])] += s.scale / 2
    return s.out


@plants("sparse")
def cancellation(s: Scene) -> Tensor:
    places = s.flat.abs().argsort()[: len(s.scattered(0.002, 0.05))]
    s.flat[places] += torch.randn(len(places)) * 0.05 * max(1, s.scale)
    return s.out


@plants("accumulation")
def term_by_term(s: Scene) -> Tensor:
    return s.narrow_product(chunk=s.rng.choice([1, 2]))


@plants("accumulation")
def tile_by_tile(s: Scene) -> Tensor:
    return s.narrow_product(chunk=s.rng.choice([8, 16, 32]))


@plants("accumulation")
def drift(s: Scene) -> Tensor:
    size = s.between(0.01, 0.1)
    relative = s.rng.random() < 0.5
    return s.out + torch.randn_like(s.out) * size * (s.out if relative else s.scale)


@plants("accumulation")
def sum_of_each_row(s: Scene) -> Tensor:
    return s.out * (1 + s.between(0.01, 0.04) * torch.randn(*s.out.shape[:-1], 1))


@plants("wrong_shape")
def reshaped(s: Scene) -> Tensor:
    return s.rng.choice([s.flat, s.out[None], s.out[..., :-1], s.out[:1]])


@plants(None)
def another_formula(s: Scene) -> Tensor:
    shaped = s.rng.choice([torch.tanh, torch.sign, lambda x: x * x.abs(), lambda x: x.clamp(-1, 1)])
    return shaped(s.out / s.scale) * s.scale


@plants(None)
def scattered_nans(s: Scene) -> Tensor:
    s.flat[s.scattered(0.001, 0.3)] = math.nan
    return s.out


@plants(None)
def half_wrong_at_random(s: Scene) -> Tensor:
    s.flat[s.scattered(0.25, 0.5)] += 3 * s.scale
    return s.out


def _operator_output(rng: random.Random, dtype: torch.dtype) -> tuple[Tensor, int | None]:
    shape = (*rng.choice([(), (), (2,), (3,)]), rng.choice(_ROWS), rng.choice(_COLUMNS))
    bound = rng.choice([1, 5, 100])
    x, y = (torch.empty(shape).uniform_(-bound, bound).to(dtype).double() for _ in range(2))
    operators = [
        lambda: (x + y, None),
        lambda: (x + y, None),
        lambda: (x * y / bound, None),
        lambda: (x.abs() + y.abs(), None),
        lambda: (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True)), None),
        lambda: (torch.nn.functional.silu(x * 3 / bound), None),
        lambda: (x @ torch.randn(shape[-1], shape[-1]).double() / bound, shape[-1]),
    ]
    expected, reduction = rng.choice(operators)()
    return expected.to(torch.float64 if dtype == torch.float32 else torch.float32), reduction


def failures(way: Way, count: int, seed: int = 0) -> Iterator[Outcome]:
    """Of `count` plantings, those that fail. One within tolerance gets no diagnosis."""
    for number in range(count):
        rng = random.Random(f"{seed} {way.__name__} {number}")
        torch.manual_seed(rng.getrandbits(32))
        dtype = DTYPES[number % len(DTYPES)]
        scene = Scene(rng, dtype, *_operator_output(rng, dtype))
        actual = way(scene).to(dtype)
        rule = Rule(rng.choice(["atb", "atb", "mixed"]), reduction=scene.reduction)
        outcome = judge([actual], [scene.expected], [rule], dtypes=[dtype])
        if outcome.status is Status.FAILED:
            yield outcome
