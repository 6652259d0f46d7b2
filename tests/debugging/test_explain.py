import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, add_series, result


def explained(store, *args):
    done = invoke("explain", *args, "--results", store, "--format", "json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_everything_about_a_failure(swept, tmp_path):
    done = invoke("explain", "tail", "--results", swept, "-o", tmp_path / "map.svg")
    assert done.exit_code == 0
    for words in ("tail (boundary problem)", "DataCopyPad", ", 7168]", "...+\n", "1f3a", "adding"):
        assert words in done.stdout
    assert ElementTree.parse(tmp_path / "map.svg").getroot().tag.endswith("svg")


def test_a_case_is_named_in_any_way(swept):
    found = explained(swept, "tail")
    for name in ("TAIL", found["row_id"], found["case_id"], found["case_id"][:6]):
        assert explained(swept, name) == found


@pytest.mark.parametrize("case", ["sound", "segfault", "other_soc", "unreadable", "negative"])
@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_a_result_without_a_map(swept, tmp_path, case, output_format):
    picture = tmp_path / "map.svg"
    done = invoke("explain", case, "--results", swept, "-o", picture, "--format", output_format)
    assert (done.exit_code, picture.exists()) == (0, False)
    assert explained(swept, case)["status"] in done.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["twin"], "'twin' names 2 rows"),
        (["tial"], "unknown case 'tial'"),
        (["tail", "--soc", "950"], "no result for 950"),
        (["tail", "--track", "nightly"], "track 'nightly'"),
        (["tail", "-o", "map.png"], "must end in .svg"),
    ],
)
def test_bad_requests(swept, args, message):
    done = invoke("explain", *args, "--results", swept)
    assert done.exit_code == 2
    assert message in done.stderr


def test_the_last_run_that_ran_the_case_with_its_history(tmp_path):
    store = Store(tmp_path)
    runs = add_series(store, status=["passed", "failed", "skipped"], error_ratio=[0.5, 3.0, None])
    add_run(store, [result("Other")])
    found = explained(tmp_path, "Add")
    assert found["run_id"] == runs[1].run_id
    assert [point["error_ratio"] for point in found["history"]] == [0.5, 3]
    assert explained(tmp_path, "Add", "--run", runs[0].run_id)["status"] == "passed"


def test_the_worst_soc_unless_one_is_named(tmp_path):
    add_run(Store(tmp_path), [result(), result(soc="Ascend950", status="failed")])
    assert explained(tmp_path, "Add")["soc"] == "Ascend950"
    assert explained(tmp_path, "Add", "--soc", "910b")["status"] == "passed"


def test_a_name_cannot_drive_the_terminal(tmp_path):
    add_run(Store(tmp_path), [result("Add\x1b[2J", reason="\x1b]0;x\x07", log="\x1b[31m")])
    done = invoke("explain", "cases.csv:2", "--results", tmp_path)
    assert done.stdout.count("\\x1b") == 3


def test_it_needs_neither_torch_nor_ray(swept):
    command = [sys.executable, "-X", "importtime", "-m", "farm", "explain", "tail"]
    done = subprocess.run(
        [*command, "--results", swept], capture_output=True, text=True, check=True
    )
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "ray"}
