import json
import random
import statistics
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.formats.simulator.logs import pairing
from farm.formats.simulator.logs.histogram import Histogram
from farm.formats.simulator.logs.instructions import InstructionLog
from farm.formats.simulator.logs.lines import LINE_CHARACTERS
from tests.support.camodel import line, sim, write_logs
from tests.support.command import invoke

SOUND = line(120, "RV_VLDI", 7, operands="Vd[1], dist:NORAML, ")


def read(tmp_path, content):
    path = tmp_path / "log"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    log = InstructionLog(path)
    return list(log), log


@given(st.lists(st.integers(0, 900), min_size=1, max_size=40), st.booleans(), st.randoms())
def test_latencies_are_recovered_from_both_generations(tmp_path, delays, numbered, order):
    ids = range(len(delays)) if numbered else [None] * len(delays)
    issues = [line(1000 * n, id_=id_, pc=n % 3) for n, id_ in enumerate(ids)]
    completions = [line(1000 * n + delays[n], id_=id_, pc=n % 3) for n, id_ in enumerate(ids)]
    if numbered:
        order.shuffle(completions)
    (record,) = sim("latency", write_logs(tmp_path, issues, completions))
    assert (record["paired"], record["median_latency"]) == (len(delays), statistics.median(delays))
    assert (record["min_latency"], record["max_latency"]) == (min(delays), max(delays))


def test_dealing_into_many_files_changes_nothing(tmp_path, monkeypatch):
    draw = random.Random(0)
    issues = [line(n, id_=n) for n in range(500)]
    write_logs(tmp_path, issues, [line(n + draw.randrange(50), id_=n) for n in range(100, 600)])
    whole = sim("latency", tmp_path)
    monkeypatch.setattr(pairing, "LOG_BYTES_PER_FILE", 4096)
    assert sim("latency", tmp_path) == whole
    assert whole[0]["paired"] == 400


@pytest.mark.parametrize(
    ("issues", "completions", "pairs"),
    [
        ([10, 50], [14], [(10, 14), (50, None)]),
        ([50], [14, 54], [(None, 14), (50, 54)]),
        ([10, 12, 50, 51], [20, 60], [(10, 20), (50, 60)]),
        ([30], [20], [(None, 20), (30, None)]),
    ],
)
def test_unequal_counts_at_one_pc(issues, completions, pairs):
    assert list(pairing.pair(issues, completions)) == pairs


def test_a_median_outside_its_range_fails(tmp_path):
    issue, completion = (line(cycle, id_=1, operands="Dtype: F32") for cycle in (10, 18))
    (record,) = sim("latency", write_logs(tmp_path, [issue], [completion]), status=1)
    assert (record["expected"], record["in_range"]) == ("7 F32", False)
    table = tmp_path / "mine.csv"
    table.write_text("Chip;Mnemonic;Min;Max\r\nA5;rv_vadd;7;8\r\n", encoding="utf-16")
    assert sim("latency", tmp_path, "--table", table)[0]["in_range"]


def test_a_store_reads_its_vd_and_file_order_does_not_count(tmp_path):
    issues = [
        line(10, "RV_VLD", 1, pipe="RVECLD", operands="Vd[0]"),
        line(11, "RV_VLDI", 4, pipe="RVECLD", operands="Vd[0]"),
        line(16, "RV_VST", 2, pipe="RVECST", operands="Vd[0]"),
        line(19, "RV_VADD", 3, operands="Vd[1], Vn[0], Vm[0]"),
    ]
    gaps = sim("gaps", write_logs(tmp_path, issues, []))
    assert [(gap["producer"], gap["consumer"], gap["median_issue_gap"]) for gap in gaps] == [
        ("RV_VLD", "RV_VADD", 9),
        ("RV_VLD", "RV_VST", 6),
    ]


def test_slices_of_one_thread_never_overlap_in_a_timeline(tmp_path):
    write_logs(tmp_path, *([line(n + delay, id_=n) for n in range(30)] for delay in (0, 7)))
    assert invoke("sim", "timeline", tmp_path, "-o", tmp_path / "t.json", "--to", 19).exit_code == 0
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = sorted((e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")
    assert [duration for *_, duration in slices] == [0.007] * 20
    for (thread, start, duration), (next_thread, next_start, _) in pairwise(slices):
        assert thread != next_thread or start + duration < next_start


@given(st.lists(st.integers(-50, 5000), min_size=1))
def test_a_histogram_agrees_with_the_plain_median(values):
    histogram = Histogram()
    for value in values:
        histogram.add(value)
    assert histogram.median == statistics.median(values)


@pytest.mark.parametrize("binary", ["0x01020304 0x05060708", "0x01020304 "])
def test_simt_lines_have_up_to_two_words(tmp_path, binary):
    (found,), _ = read(tmp_path, SOUND.replace("0x80280380", binary))
    assert (found.id, found.mnemonic) == (7, "RV_VLDI")


@pytest.mark.parametrize("rest", ["", SOUND], ids=["at the end", "and run into the next"])
def test_a_line_cut_anywhere_is_read_rightly_or_counted(tmp_path, rest):
    (whole,), _ = read(tmp_path, SOUND)
    for length in range(1, len(SOUND) - 1):
        found, log = read(tmp_path, SOUND + SOUND[:length] + rest)
        assert {each[:5] for each in found} == {whole[:5]}, SOUND[:length]
        assert len(found) == 2 + bool(rest) or log.cut + log.unknown == 1, SOUND[:length]


def test_what_is_passed_over_is_reported(tmp_path):
    odd = ["\n", "no instruction\n", "x" * 3 * LINE_CHARACTERS + "\n"]
    write_logs(tmp_path, [*odd, line(1)], [line(5), line(9)[:40]])
    result = invoke("sim", "latency", tmp_path)
    assert "instr_popped_log.dump:2: first of 0 cut and 2 unknown lines" in result.stderr
    assert "instr_log.dump:2: first of 1 cut and 0 unknown lines" in result.stderr


@st.composite
def damaged_logs(draw):
    trailer = "[info] ++core: 0, subcore: 1, start: 9, tick: 400, done++.\n"
    text = (SOUND + line(130, "VF", 8, operands="Vn[1], Dtype:F32") + trailer).encode()
    pieces = st.binary(max_size=4) | st.sampled_from([b"9" * 30, b"\r", b"(", b"]", "٣".encode()])
    for start, length, piece in draw(
        st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), pieces))
    ):
        text = text[:start] + piece + text[start + length :]
    return text


@given(damaged_logs(), damaged_logs())
def test_no_damage_makes_a_command_crash(tmp_path, issues, completions):
    (tmp_path / "a.instr_popped_log.dump").write_bytes(issues)
    (tmp_path / "a.instr_log.dump").write_bytes(completions)
    for command in (
        ["latency"],
        ["gaps"],
        ["cycles"],
        ["show", 8],
        ["timeline", "-o", tmp_path / "t"],
    ):
        result = invoke("sim", command[0], tmp_path, *command[1:])
        assert result.exit_code in (0, 1) or "Error: " in result.stderr
