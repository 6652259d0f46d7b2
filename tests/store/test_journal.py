import resource
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import FarmError
from farm.store.folder import RunFolder
from farm.store.journal import Journal, read_attempts
from farm.store.layout import Store
from farm.store.runs import Run
from farm.store.writer import RunWriter


def attempt(row, number=1, status="passed", stands=True):
    key = {"row_id": row, "soc": "cpu", "target_soc": "Ascend910B"}
    return key | {"attempt": number, "status": status, "stands": stands}


def finals(folder):
    rows = read_attempts(folder).to_pylist()
    return {row["row_id"]: row["status"] for row in rows if row["final"]}


def new_run():
    return Run(run_id="run", started_at=datetime.now(timezone.utc))


@given(share=st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_its_whole_batches(tmp_path_factory, share):
    path = tmp_path_factory.mktemp("cut") / "journal-0001.arrows"
    journal, ends = Journal(path), []
    for row in "abc":
        journal.append([attempt(row)])
        ends.append(path.stat().st_size)
    journal.close()
    cut = round(share * ends[-1])
    path.write_bytes(path.read_bytes()[:cut])
    assert list(finals(RunFolder(path.parent))) == list("abc"[: sum(end <= cut for end in ends)])


def test_the_last_attempt_that_stands_is_the_result(tmp_path):
    writer = RunWriter(Store(tmp_path), new_run())
    writer.add(attempt("retried", 1, "failed"))
    writer.add(attempt("retried", 2, "passed"))
    writer.add(attempt("lost", 1, "failed"))
    writer.add(attempt("lost", 2, "error", stands=False))
    writer.add(attempt("probed", 1, "crashed", stands=False))
    writer.add(attempt("probed", 1, "crashed"))
    writer.add(attempt("in doubt", 1, "crashed", stands=False))
    writer.finish()
    folder = Store(tmp_path).folder("run")
    assert finals(folder) == {"retried": "passed", "lost": "failed", "probed": "crashed"}
    assert (len(read_attempts(folder)), folder.journals()) == (6, [])


def test_results_that_met_a_full_disk_are_written_once_there_is_room(tmp_path):
    writer, folder = RunWriter(Store(tmp_path), new_run()), Store(tmp_path).folder("run")
    writer.add(attempt("a"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (folder.journals()[0].stat().st_size + 99, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            writer.flush()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.add(attempt("b"))
    writer.flush()
    assert list(finals(folder)) == ["a", "b"]


def test_a_run_has_one_driver_at_a_time(tmp_path):
    first = RunWriter(Store(tmp_path), new_run())
    with pytest.raises(FarmError, match="still running"):
        RunWriter(Store(tmp_path), new_run())
    assert Store(tmp_path).find().state == "running"
    first.finish()


def test_an_artifact_stays_in_its_run_whatever_it_is_called(tmp_path):
    path = RunWriter(Store(tmp_path), new_run()).save_artifact("../..", "/etc/x", b"data")
    (saved,) = (tmp_path / "runs/run/artifacts").glob("*/*")
    assert saved == tmp_path / "runs/run" / path
