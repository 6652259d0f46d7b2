import math

import pytest

import farm
from farm.debugging.replay import Replay
from farm.debugging.shrinking import shrink
from farm.formats.case_runner import Setup, ThisProcess
from farm.settings import Settings
from farm.socs import DEFAULT_SOC
from tests.support.rows import add_row, to_case


def last_columns(out, tile):
    out[:, out.shape[1] // tile * tile :] = 0


def last_rows(out, tile):
    out[len(out) // tile * tile :] += 3


def last_elements(out, tile):
    out.view(-1)[out.numel() // tile * tile :] = math.nan


def second_tile(out, tile):
    out[:, tile : 2 * tile] = 0


@pytest.mark.parametrize(
    ("fault", "tile", "shape", "most", "diagnosis"),
    [
        (last_columns, 16, "64,7169", 17, "tail"),
        (last_columns, 256, "64,7169", 257, "tail"),
        (last_columns, 1024, "64,7169", 1, "all_zero"),
        (last_rows, 16, "130,256", 17, "tail"),
        (last_elements, 128, "33,1001", 150, "tail"),
        (second_tile, 32, "64,1024", 70, "blocks"),
    ],
)
def test_the_smallest_shape_that_keeps_the_signature(fault, tile, shape, most, diagnosis):
    @farm.implementation("ElewiseOperation", provider="shrinking")
    def add(inputs, params):
        out = inputs[0] + inputs[1]
        fault(out, tile)
        return [out]

    setup = Setup("cpu", Settings(provider="shrinking"), DEFAULT_SOC, (), (), {})
    replay = Replay(to_case(add_row(shape=shape)), setup, setup.settings, ThisProcess(setup))
    shrunk = shrink(replay, replay.run())
    left, right = shrunk.case.shapes
    assert left == right
    assert math.prod(left) <= most
    assert shrunk.outcome.accuracy.diagnosis == diagnosis
