"""Every command that takes a file or a store refuses a bad one with a message."""

import os
import random

import pytest

from farm import limits
from tests.support.command import invoke, spawn
from tests.support.rows import add_row, write_rows


def _oversized(path):
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)


SPOILERS = {
    "missing": lambda path: None,
    "empty": lambda path: path.touch(),
    "binary": lambda path: path.write_bytes(random.Random(0).randbytes(5000)),
    "oversized": _oversized,
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "rows.csv", [add_row()])


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize(
    "command",
    [
        "run bad.csv",
        "run bad.xlsx",
        "run bad.yaml",
        "list bad.csv",
        "list bad.yaml",
        "lint bad.csv",
        "split bad.csv",
        "import bad.csv",
        "import bad.xlsx",
        "check bad.npy bad.npy",
        "check bad.pt bad.pt",
        "sim latency bad.dump",
    ],
)
def test_a_bad_file_is_named(tmp_path, command, spoiler):
    name = command.split()[-1]
    SPOILERS[spoiler](tmp_path / name)
    done = invoke(*command.split())
    assert (done.exit_code, name in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("spoiler", ["missing", "binary", "oversized"])
def test_a_bad_plugin_is_named(tmp_path, spoiler):
    SPOILERS[spoiler](tmp_path / "bad.py")
    done = invoke("run", "rows.csv", "--plugin", "bad.py")
    assert (done.exit_code, "bad.py" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "flags",
    ["--device tpu", "--device npu", "--workers 0", "--timeout nan", "--compare best", "-o x.doc"],
)
def test_a_bad_flag_is_refused_before_anything_starts(tmp_path, flags):
    assert invoke("run", "rows.csv", *flags.split()).exit_code == 2
    assert not (tmp_path / "results").exists()


def test_names_are_printed_in_an_ascii_locale_too(tmp_path):
    write_rows(tmp_path / "rows.csv", [add_row("加法")])
    done = spawn("list", "rows.csv", "--format", "csv", env={"PYTHONIOENCODING": "ascii"})
    assert "加法" in done.stdout


def test_a_file_whose_name_is_in_gbk_is_refused(tmp_path):
    (tmp_path / "rows.csv").rename(tmp_path / os.fsdecode("用例.csv".encode("gbk")))
    done = spawn("run", ".")
    assert (done.returncode, "not UTF-8" in done.stderr) == (2, True)


def test_a_selection_that_leaves_no_row_tests_nothing():
    assert invoke("run", "rows.csv", "-t", "nobody").exit_code == 3


@pytest.mark.parametrize("command", ["run rows.csv", "device drain a:npu:0", "import times.csv"])
def test_a_store_that_cannot_be_written_is_named(tmp_path, command):
    (tmp_path / "times.csv").write_text(
        "started_at,case_name,op,soc,latency_us\n2025-01-01,a,b,cpu,1"
    )
    done = invoke(*command.split(), "--results", "/proc/store")  # Not even root can write there.
    assert (done.exit_code, "/proc/store" in done.stderr) == (2, True), done.stderr
