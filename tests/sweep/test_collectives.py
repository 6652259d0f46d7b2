from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, all_reduce, by_name, results


def test_a_gang_is_judged_by_its_worst_rank(tmp_path):
    rows = [
        all_reduce("sound"),
        all_reduce("silent", fault="no_communication"),
        all_reduce("one_dies", fault="segfault"),
        all_reduce("sound_after"),
        all_reduce("wide", ranks=8),
    ]
    case_file = write_rows(tmp_path / "rows.csv", rows)
    done = spawn("run", case_file, *FAULTY, "--workers", 2, "--results", tmp_path)

    stored = by_name(results(tmp_path))
    assert {name: result["status"] for name, result in stored.items()} == {
        "sound": "passed",
        "silent": "failed",
        "one_dies": "crashed",
        "sound_after": "passed",
        "wide": "skipped",
    }
    assert stored["one_dies"]["reason"].startswith("rank 1")
    assert "8 devices" in stored["wide"]["reason"]
    assert done.returncode == 1
