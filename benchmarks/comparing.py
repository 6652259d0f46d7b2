"""The cost of a passing comparison, against `torch.testing.assert_close` on one thread."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.harness import Figure, Options, best_seconds, main
from farm.outcome import Status
from farm.precision.judging import judge
from farm.precision.rule import Rule


def measure(options: Options) -> Iterator[Figure]:
    torch.set_num_threads(1)
    elements = 1 << (20 if options.quick else 25)
    wide = torch.rand(elements, generator=torch.Generator().manual_seed(0)) * 20 - 10
    actual = wide.half()
    references = {
        "float32": wide,
        "its own bits": actual.clone(),
        "float16": (wide * 1.0005).half(),
    }
    for name, expected in references.items():
        ours = partial(judge, [actual], [expected], [Rule()], dtypes=[actual.dtype])
        assert ours().status is Status.PASSED
        # It is spared the widening, which our time includes.
        tensors = actual.to(expected.dtype), expected
        theirs = partial(torch.testing.assert_close, *tensors, rtol=2**-8, atol=2**-8)
        our_ns, their_ns = (best_seconds(work) / elements * 1e9 for work in (ours, theirs))
        yield Figure(
            f"Comparing {elements >> 20}M float16 with {name}, against assert_close",
            their_ns / our_ns,
            at_least=10,
            note=f"{our_ns:.2f} ns an element, against {their_ns:.1f}",
        )
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Figure("Comparing: NumPy's temporaries at their peak", peak / 2**20, " MiB")


if __name__ == "__main__":
    main(measure)
