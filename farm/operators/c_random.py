"""glibc's `rand`, from which the sampling kernels take their randomness."""

from functools import lru_cache

RAND_MAX = 2**31 - 1
_DISCARDED = 344


@lru_cache(maxsize=1024)
def rand(seed: int, count: int) -> tuple[int, ...]:
    """Returns the first results after `srand(seed)`."""
    signed = (seed + 2**31) % 2**32 - 2**31
    state = [signed or 1]
    while len(state) < 31:
        state.append(16807 * state[-1] % RAND_MAX)
    state += state[:3]
    while len(state) < _DISCARDED + count:
        state.append((state[-31] + state[-3]) % 2**32)
    return tuple(word >> 1 for word in state[_DISCARDED:])


def fractions(seed: int, count: int) -> list[float]:
    """Returns the results of `rand`, scaled to `[0, 1]`."""
    return [value / RAND_MAX for value in rand(seed, count)]
