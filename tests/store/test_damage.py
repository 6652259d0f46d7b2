"""Whatever is damaged, no command says that all is well."""

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.store.journal import Journal, read_attempts
from farm.store.layout import Store
from farm.store.runs import RESULTS_LOST
from farm.store.schema import SCHEMA
from farm.store.writer import RunWriter
from farm.sweep.resuming import Done, to_resume
from tests.support.command import invoke
from tests.support.monitoring import get, serving
from tests.support.stores import add_run, live_run, records, result

ROWS = [result(name, status="failed" if name == "C" else "passed") for name in "ABCDEF"]


def row_by_row(store):
    """Returns a live run with a batch for each row, its journal, and where each batch ends."""
    writer = live_run(store, [], planned=len(ROWS))
    [journal] = store.folder(writer.run.run_id).journals()
    ends = [journal.stat().st_size]
    for row in ROWS:
        writer.add(row | {"row_id": row["case_name"]})
        writer.flush()
        ends.append(journal.stat().st_size)
    return writer, journal, ends


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


@given(share=st.floats(0, 1), noise=st.binary(min_size=1, max_size=16))
def test_damage_to_a_journal_costs_only_the_batches_that_it_hits(tmp_path_factory, share, noise):
    store = Store(tmp_path_factory.mktemp("store"))
    writer, journal, ends = row_by_row(store)
    folder, before = store.folder(writer.run.run_id), journal.read_bytes()
    sound = read_attempts(folder).to_pylist()
    overwrite(journal, round(share * (len(before) - len(noise))), noise)
    after = journal.read_bytes()
    spans = zip(ends, ends[1:], sound, strict=False)
    spared = [row for start, end, row in spans if before[start:end] == after[start:end]]

    writer.finish()
    assert read_attempts(folder).to_pylist() == spared
    assert (writer.run.state == "complete") == (spared == sound)


def test_a_sweep_that_lost_a_failure_is_incomplete_and_its_resume_knows_the_row(store):
    writer, journal, ends = row_by_row(store)
    overwrite(journal, ends[2], bytes(8))
    writer.finish()
    done = invoke("report", "--results", store.root)
    assert done.exit_code == 3
    assert RESULTS_LOST in done.stdout
    stored = Done.read(store, to_resume(store, "latest", "default"), [])
    assert [row_id for row_id, _ in stored.results] == list("ABDEF")


def test_a_journal_of_the_first_release_is_read(store):
    writer, journal, _ = row_by_row(store)
    folder = store.folder(writer.run.run_id)
    attempts = read_attempts(folder)
    stream = b"".join(each.serialize() for each in (SCHEMA, *attempts.to_batches()))
    journal.unlink()
    journal.write_bytes(stream[:-9])
    Journal(journal.with_name("journal-0002.arrows"))
    assert read_attempts(folder) == attempts[:-1]


def shorten(folder):
    pq.write_table(pq.read_table(folder.parquet)[:2], folder.parquet)


DAMAGE = {
    "empty record": lambda folder: folder.record.write_text(""),
    "missing record": lambda folder: folder.record.unlink(),
    "cut attempts": lambda folder: folder.parquet.write_bytes(folder.parquet.read_bytes()[:-99]),
    "missing attempts": lambda folder: folder.parquet.unlink(),
    "too few attempts": shorten,
    "both empty": lambda folder: [p.write_text("") for p in (folder.record, folder.parquet)],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_is_never_green_until_it_is_pruned(store, tmp_path, damage):
    _, last = (add_run(store, [row | {"status": "passed"} for row in ROWS]) for _ in range(2))
    DAMAGE[damage](store.folder(last.run_id))

    for command in (["report"], ["report", last.run_id], ["diff"], ["regressions"]):
        done = invoke(*command, "--results", store.root)
        assert (done.exit_code, last.run_id in done.output) == (3, True), command
    gauges = records(store, "metrics")
    assert [g["value"] for g in gauges if g["name"] == "farm_damaged_files"] == [1]
    assert not any(g["value"] for g in gauges if g["labels"].get("verdict") == "passed")
    with serving(store) as url:
        assert "Nothing broke" not in get(url)

    records(store, "prune", last.run_id, "--yes")
    records(store, "report", status=0)
    records(store, "regressions", status=0)


def test_a_run_without_its_record_still_shows_its_failures_and_spoils_no_other_track(store):
    add_run(store, [result()], track="other")
    store.folder(add_run(store, ROWS).run_id).record.unlink()
    assert [row["case_name"] for row in records(store, "report", status=3)["failures"]] == ["C"]
    records(store, "report", "--track", "other", status=0)
    records(store, "regressions", "--track", "other", status=0)
    assert invoke("run", "--resume", "latest", "--results", store.root).exit_code == 3


def test_a_resume_sets_unreadable_attempts_aside_and_runs_their_rows_again(store):
    folder = store.folder(add_run(store, ROWS).run_id)
    DAMAGE["cut attempts"](folder)
    cut = folder.parquet.read_bytes()
    run = to_resume(store, "latest", "default")
    assert run.state == "incomplete"
    RunWriter(store, run).set_aside_damage()
    assert not Done.read(store, run, []).results
    assert (folder.path / "attempts.damaged").read_bytes() == cut
