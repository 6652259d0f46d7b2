import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.peaks import Cost, Peaks

MIB = 1 << 20
CHIP = Peaks(
    memory_gb_s=1000,
    cache_gb_s={4 * MIB: 2000, 64 * MIB: 4000},
    tflops={"float16": 300, "float32": 75},
    launch_us=5,
)


@pytest.mark.parametrize(
    ("cost", "warm", "us", "bound"),
    [
        (Cost(10**9), True, 1000, "memory"),
        (Cost(4 * 10**7), True, 10, "memory"),
        (Cost(4 * 10**7), False, 40, "memory"),
        (Cost(1000), True, 5, "launch"),
        (Cost(10**6, 3 * 10**11, "float16"), True, 1000, "compute"),
        (Cost(10**6, 3 * 10**11, "float32"), True, 4000, "compute"),
        (Cost(10**6, 3 * 10**11, "int8"), True, 500, "compute"),
        (Cost(10**6, 3 * 10**11, "bfloat16"), True, 4000, "compute"),
    ],
)
def test_the_slowest_resource_sets_the_limit(cost, warm, us, bound):
    assert CHIP.limit(cost, 10_000, warm=warm) == (pytest.approx(us), bound)


def test_a_kernel_that_is_shorter_than_a_launch_is_at_its_limit():
    assert CHIP.limit(Cost(1000), 2, warm=True) == (2, "launch")


@given(st.integers(0, 1 << 32), st.integers(0, 1 << 32))
def test_more_bytes_never_lower_the_limit_and_a_warm_cache_never_raises_it(size, more):
    def us(size, warm):
        return CHIP.limit(Cost(size), 1e9, warm=warm).us

    assert us(size, True) <= us(size + more, True) * (1 + 1e-9)
    assert us(size, True) <= us(size, False)


def test_an_override_replaces_only_what_it_gives():
    peaks = CHIP.overridden_by(Peaks(memory_gb_s=500, tflops={"float16": 100}))
    assert (peaks.memory_gb_s, peaks.launch_us) == (500, 5)
    assert peaks.tflops == {"float16": 100, "float32": 75}


def test_a_second_measurement_keeps_the_better_of_each_figure():
    peaks = CHIP.best_of(Peaks(memory_gb_s=1100, tflops={"float16": 200}, launch_us=9))
    assert peaks == CHIP.model_copy(update={"memory_gb_s": 1100})
