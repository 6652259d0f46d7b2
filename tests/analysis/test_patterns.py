import itertools
import json
import random

import pytest

from farm.analysis.patterns import find_patterns
from farm.store.layout import Store
from tests.support.stores import add_run, result

GRID = [
    {"dtype": dtype, "rows": rows, "width": width, "mode": mode, "soc": soc}
    for dtype, (rows, width), mode, soc in itertools.product(
        ["float16", "bfloat16", "float32"],
        [(1, 8), (1, 3), (16, 64), (17, 65), (128, 130), (128, 256), (2048, 4096), (2048, 4097)],
        [1, 2, 3],
        ["Ascend910B", "Ascend950"],
    )
]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def rows(fails, grid=GRID, **columns):
    cards = random.Random(0)
    for point in grid:
        point = point | {"card": cards.randrange(4)}
        shape = f"{point['rows']},{point['width']}"
        yield result(
            f"{point['dtype']} {shape} {point['mode']}",
            dtype=point["dtype"],
            shapes=f"{shape};{shape}",
            params=json.dumps({"axes": [1], "inner": {"mode": point["mode"]}}),
            soc=point["soc"],
            device_id=f"node1:npu:{point['card']}",
            status="failed" if fails(point) else "passed",
            **columns,
        )


def found(store, results, **fields):
    patterns = find_patterns(store, add_run(store, list(results), **fields))
    return {pattern.pattern: pattern.evidence for pattern in patterns}


@pytest.mark.parametrize(
    ("fails", "pattern", "words"),
    [
        (lambda p: p["dtype"] != "float32", "half_types", "float16 or bfloat16"),
        (lambda p: p["dtype"] == "bfloat16", "half_types", "in bfloat16"),
        (lambda p: p["width"] % 8, "unaligned_shapes", "no multiple of 8"),
        (lambda p: p["width"] < 16, "small_shapes", "at most 8 elements"),
        (lambda p: p["rows"] > 1000, "large_shapes", "at least 8,388,608 elements"),
        (lambda p: p["mode"] == 2, "one_parameter", "inner.mode = 2"),
        (lambda p: p["soc"] == "Ascend950", "one_soc", "Ascend950"),
        (lambda p: p["card"] == 3, "one_device", "node1:npu:3"),
        (lambda p: p["mode"] == 2 and p["rows"] > 1000, "large_shapes", "with inner.mode = 2"),
    ],
)
def test_each_pattern_is_found_alone(store, fails, pattern, words):
    patterns = found(store, rows(fails))
    assert list(patterns) == [pattern]
    assert words in patterns[pattern]


@pytest.mark.parametrize("share", [0, 0.02, 0.1, 0.5, 0.9, 1])
def test_failures_at_random_show_no_pattern(store, share):
    dice = random.Random(1)
    for _ in range(5):
        assert found(store, rows(lambda _: dice.random() < share)) == {}


def test_one_pair_that_differs_in_dtype_alone_is_enough(store):
    pair = [GRID[0], GRID[0] | {"dtype": "float32"}]
    assert list(found(store, rows(lambda p: p["dtype"] == "float16", pair))) == ["half_types"]


def test_rows_that_ran_no_operator_say_nothing(store):
    assert found(store, rows(lambda p: p["mode"] == 2, judged_by="rules")) == {}


def test_socs_swept_one_after_the_other_are_compared(store):
    found(store, rows(lambda _: False, GRID[0::2]))
    assert list(found(store, rows(lambda _: True, GRID[1::2]))) == ["one_soc"]


@pytest.mark.parametrize(
    ("second", "change", "stale"),
    [
        ({}, {"labels": {"commit": "2"}, "artifacts": None}, True),
        ({}, {"labels": {"commit": "2"}, "artifacts": "2"}, True),
        ({}, {"plugins": {"k.py": "2"}}, True),
        ({}, {}, False),
        ({}, {"labels": {"commit": "2"}}, False),
        ({}, {"builds": {"node1": {"libatb": "2"}}}, False),
        ({"libraries": '{"k.so":"2"}'}, {"labels": {"commit": "2"}, "artifacts": "2"}, False),
        ({"output_hash": "bb"}, {"plugins": {"k.py": "2"}}, False),
    ],
)
def test_the_same_wrong_bits_from_an_old_binary(store, second, change, stale):
    build = {
        "labels": {"commit": "1"},
        "plugins": {"k.py": "1"},
        "builds": {"node1": {"libatb": "1"}},
        "artifacts": "1",
    }
    wrong = result(status="failed", output_hash="aa", libraries='{"k.so":"1"}')
    found(store, [wrong], **build)
    assert ("stale_binary" in found(store, [wrong | second], **build | change)) == stale


def test_a_bug_that_is_unfixed_for_a_second_night_is_no_stale_binary(store):
    for commit in "12":
        wrong = result(status="failed", output_hash="aa")
        assert "stale_binary" not in found(store, [wrong], labels={"commit": commit})
