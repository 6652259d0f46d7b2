import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.devices.npu_smi import parse_info, parse_mapping
from tests.support.ascend import DOUBLES

TABLE = subprocess.run([DOUBLES / "bin" / "npu-smi", "info"], capture_output=True, text=True).stdout


@pytest.fixture
def sample(real_data):
    return lambda name: parse_info((real_data / "npu-smi" / f"{name}.txt").read_text())


@pytest.mark.parametrize(
    ("name", "count", "chip", "soc"),
    [
        ("910b3-8card", 8, "Ascend910B3", "Ascend910B"),
        ("910b3-1card-busy", 1, "Ascend910B3", "Ascend910B"),
        ("910b4-wide-warning", 3, "Ascend910B4", "Ascend910B"),
        ("a3-8card-16chip", 16, "Ascend910", "Ascend910B"),
        ("310p3-duo", 2, "Ascend310P3", "Ascend310P"),
        ("950pr-1card", 1, "Ascend950PR", "Ascend950"),
    ],
)
def test_real_outputs(sample, name, count, chip, soc):
    cards = sample(name)
    assert [(c.id, c.name, c.soc) for c in cards] == [(i, chip, soc) for i in range(count)]
    for card in cards:
        assert card.health in ("OK", "Warning")
        assert 0 < card.memory_used_mb < card.memory_total_mb
        assert 20 < card.temperature_c < 100


def test_real_details(sample):
    eight = sample("910b3-8card")
    assert {(card.driver, card.memory_total_mb) for card in eight} == {("25.2.0", 65536)}
    assert 41052 in [card.memory_used_mb for card in eight]
    assert "Warning" in [card.health for card in sample("910b4-wide-warning")]
    assert sample("910b4-wide-warning")[1].pids == ()
    assert sample("950pr-1card")[0].pids


def test_logic_ids_come_from_the_mapping():
    mapping = """
        NPU ID    Chip ID    Chip Logic ID    Chip Name
        4         0          6                Ascend 910B3
        4         1          -                Mcu
        5         0          2                Ascend 910B3
    """
    assert [card.id for card in parse_info(TABLE, parse_mapping(mapping))] == [6, 2]


def test_a_mapping_that_lacks_a_chip_is_not_used():
    assert [card.id for card in parse_info(TABLE, {(4, 0): 6})] == [0, 1]


_SCRAPS = st.sampled_from(["|", "\n", "/", " ", "-", "NA", "²", "٣", "9" * 5000, "Process id", ""])


@given(st.lists(st.tuples(st.integers(0, len(TABLE)), st.integers(0, 30), _SCRAPS | st.text())))
def test_a_damaged_table_gives_sound_cards_or_none(edits):
    text = TABLE
    for start, length, scrap in edits:
        text = text[:start] + scrap + text[start + length :]
    cards = parse_info(text, parse_mapping(text))
    assert all(card.id >= 0 and card.name.startswith("Ascend") for card in cards)


@given(st.integers(0, len(TABLE)))
def test_a_table_cut_short_gives_no_wrong_card(length):
    cards = parse_info(TABLE[:length])
    assert cards == parse_info(TABLE)[: len(cards)]
