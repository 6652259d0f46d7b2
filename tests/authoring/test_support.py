import json

import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, records, result

REFUSED = "I:ERROR_INVALID_TENSOR_DIM"


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "results")
    endings = [
        ("passed", "NO_ERROR"),
        ("passed", "S:NO_ERROR"),
        ("failed", "NO_ERROR"),
        ("invalid", None),
        ("passed", REFUSED),
        ("failed", REFUSED),
        ("unsupported", REFUSED),
        ("skipped", "NO_ERROR"),
    ]
    rows = [result(status=status, expected_error=error) for status, error in endings]
    rows.append(result(op="RopeOperation", soc="Ascend950", expected_error="NO_ERROR"))
    add_run(store, rows)
    return store


def test_the_covered_operators_and_their_socs():
    listed = {line["op"]: line for line in json.loads(invoke("operators", "--format=json").stdout)}
    assert listed["RopeGradOperation"]["socs"] == "Ascend910B"
    assert "Dequant" in listed["LinearOperation"]["modes"]


def test_a_runs_rows_are_counted_by_operator_and_soc(store):
    assert [tuple(line.values()) for line in records(store, "operators", "latest")] == [
        ("ElewiseOperation", "Ascend910B", 7, 6, 4, 2, 2, 1),
        ("RopeOperation", "Ascend950", 1, 1, 1, 1, 0, 0),
        ("all", "Ascend910B", 7, 6, 4, 2, 2, 1),
        ("all", "Ascend950", 1, 1, 1, 1, 0, 0),
    ]


def test_the_table_replaces_only_what_is_between_the_markers(store, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("above\n<!-- table -->\nstale\n<!-- /table -->\nbelow\n")
    records(store, "operators", "latest", "--markdown", page)
    lines = page.read_text().splitlines()
    assert lines[:2] + lines[-2:] == ["above", "<!-- table -->", "<!-- /table -->", "below"]
    assert lines[4].startswith("| Elewise | 7 | 6 | 2 / 4 | 1 / 2 |")
    assert [line.count("|") for line in lines[2:-2]] == [10] * 5


def test_a_page_without_markers_is_left_alone(store, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("mine")
    records(store, "operators", "latest", "--markdown", page, status=2)
    assert page.read_text() == "mine"
