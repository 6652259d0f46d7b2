from xml.etree import ElementTree

import pytest
import torch

from farm.analysis import error_map
from tests.support.verdicts import verdict


def map_of(shape, *index):
    actual = torch.ones(shape)
    actual[index] = 0
    return verdict("atb", actual, torch.ones(shape)).details["error_map"]


def test_a_small_output_is_drawn_element_by_element():
    assert error_map.to_text(map_of((2, 8), 1, slice(6, None))).splitlines()[:4] == [
        "[2, 8]: 2 off by more than rounding",
        "  0      7",
        "0 ........",
        "1 ......##",
    ]


@pytest.mark.parametrize("shape", [(1,), (100_000,), (1000, 1), (3, 200, 999)])
def test_one_wrong_element_shows_whatever_the_shape(shape):
    found = map_of(shape, *[-1] * len(shape))
    bands = error_map.to_text(found).splitlines()[2:-1]
    assert bands[-1][-1] in "+#"
    assert len(bands) <= 16
    picture = ElementTree.fromstring(error_map.to_svg(found))
    assert sum("fill-opacity" in element.attrib for element in picture) == 1
