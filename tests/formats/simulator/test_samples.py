"""Real logs."""

import pytest

from farm.formats.simulator.logs.instructions import find_units
from tests.support.camodel import sim
from tests.support.command import invoke


@pytest.fixture
def softmax(real_data):
    return real_data / "camodel/a5_softmax_excerpt"


def medians(folder):
    return {record["mnemonic"]: record["median_latency"] for record in sim("latency", folder)}


def test_every_line_is_understood_but_one_that_is_cut(real_data):
    logs = [log for unit in find_units(real_data / "camodel") for log in unit.logs]
    assert len(logs) >= 9
    for log in logs:
        lines = len(log.path.read_text().splitlines())
        assert len(list(log)) + log.kernels + log.cut == lines
    assert [log.path.parent.name for log in logs if log.cut] == ["a2_910b_vendor_fixture"]


def test_the_softmax_kernel(softmax):
    found = medians(softmax)
    assert (found["RV_VLDI"], found["RV_VMAX"], found["RV_PSET"]) == (9, 6, 6)
    assert "RV_SEND" not in found
    (totals,) = sim("cycles", softmax)
    assert (totals["span"], totals["task_span"], totals["vector_window"]) == (3367, 3862, 615)
    gaps = {(gap["producer"], gap["consumer"]): gap for gap in sim("gaps", softmax)}
    assert gaps["RV_VLDI", "RV_VMAX"]["median_issue_gap"] == 6


def test_looking_up_an_id(softmax):
    (found,) = sim("show", softmax, 90)
    assert (found["issue"], found["completion"], found["latency"]) == (2649, 2655, 6)
    assert "RV_VLDI 89, issue gap 6" in found["producers"]
    assert [each["mnemonic"] for each in sim("show", softmax, 78)] == ["END_LABEL", "RV_PSET"]


def test_the_vendors_fixtures(real_data):
    assert set(medians(real_data / "camodel/a5_vendor_fixture").values()) == {4}
    a2 = medians(real_data / "camodel/a2_910b_vendor_fixture")
    assert (a2["ADD"], a2["SET_FLAG"]) == (1, 274)
    assert medians(real_data / "camodel/mixed_legacy_vendor_fixture")["scalar_neg"] == 0


def test_one_log_is_not_enough_for_latency(real_data):
    result = invoke("sim", "latency", real_data / "camodel/a2a3_add_doc_excerpt")
    assert result.exit_code == 2
    assert "needs both" in result.stderr


def test_the_abridged_ub_log(real_data):
    cells = sim("ub", real_data / "camodel/a5_ub_doc_excerpt", "--count", 5)
    assert [cell["value"] for cell in cells] == [6, 3, None, None, 5]
