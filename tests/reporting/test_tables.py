import pytest
from rich.cells import cell_len

from farm.reporting.terminal import print_table
from tests.support.command import invoke
from tests.support.stores import add_run, records, result

GOOD, BAD = "a1" * 20, "b2" * 20
NAMES = ("PagedAttentionLongContextBf16", "加法_半精度_尾块")


@pytest.fixture
def broken(store):
    for commit, status, error in [(GOOD, "passed", 0.1), (BAD, "failed", 3.5)]:
        reason = "output 0: 510 of 3,670,528 elements are bad, which is too many" * (error > 1)
        rows = [result(name, status=status, error_ratio=error, reason=reason) for name in NAMES]
        add_run(store, rows, labels={"commit": commit})
    return store


@pytest.mark.parametrize("width", [50, 80, 120])
@pytest.mark.parametrize("command", ["regressions", "diff", "report", f"explain {NAMES[0]}"])
def test_tables_fit_and_keep_names_whole(broken, monkeypatch, command, width):
    monkeypatch.setenv("COLUMNS", str(width))
    text = invoke(*command.split(), "--results", broken.root).stdout
    tables = [line for line in text.splitlines() if not line.startswith("Run ")]
    assert max(map(cell_len, tables)) <= width
    assert NAMES[0] in text
    assert GOOD not in text
    assert BAD not in text


def test_hashes_are_whole_for_programs(broken):
    assert f"{GOOD[:10]}..{BAD[:10]}" in invoke("regressions", "--results", broken.root).stdout
    assert f"commit {GOOD}..{BAD}" in records(broken, "regressions")[0]["suspects"]
    assert BAD in invoke("sql", "SELECT commit FROM runs", "--results", broken.root).stdout


@pytest.mark.parametrize("width", range(30, 130, 7))
def test_no_value_is_lost_at_any_width(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    rows = [
        {"run_id": f"20250101-020000-000{n}", "op": "LinearOperation", "latency_us": 12.5 + n}
        | {"reason": f"word{n} " * 20, "device_id": f"node{n}:npu:3"}
        for n in range(3)
    ]
    print_table(rows)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= width
    assert text.count("word1") == 20
    if width > 32:
        assert all(word in text for row in rows for v in row.values() for word in str(v).split())
