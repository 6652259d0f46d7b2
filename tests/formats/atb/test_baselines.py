import pytest

from farm.errors import FarmError
from farm.formats.atb.baselines import Baselines, beside
from farm.formats.loading import load
from farm.outcome import Outcome, Status, Timing
from tests.support.rows import add_row, write_rows

HEADER = "CaseNum|CaseName|BaseLine(us)|TotalTime_RC3(us)\n"


def perf_cases(folder, *names):
    folder.mkdir(exist_ok=True)
    rows = [add_row(name, f"{i + 1},64", TestType="Performance") for i, name in enumerate(names)]
    return load([write_rows(folder / "perf.csv", rows)]).cases


def record(folder, *times, op="Elewise"):
    folder.mkdir(exist_ok=True)
    path = folder / f"{op}Operation_BaseLine.csv"
    path.write_text(HEADER + "".join(f"1|{name}|{time}|{time}\n" for name, time in times))
    return path


def measured(total, **timing):
    return Outcome(Status.PASSED, timing=Timing(7, "events", host_total_us=total, **timing))


def test_rows_pair_by_name_and_host_totals_are_compared(tmp_path):
    cases = perf_cases(tmp_path, "a", "b")
    record(tmp_path, ("b", 300), ("a", 200))
    baselines = Baselines(beside([tmp_path / "perf.csv"]), cases)
    timings = [baselines.apply(case, measured(100), 1.05).timing for case in cases]
    assert [(t.baseline_latency_us, t.speedup) for t in timings] == [(200, 2), (300, 3)]
    assert timings[0].baseline == "ElewiseOperation_BaseLine.csv"


@pytest.mark.parametrize(
    ("total", "limit", "disturbed", "status"),
    [
        (104.9, 1.05, False, "passed"),
        (105.1, 1.05, False, "failed"),
        (150, 2, False, "passed"),
        (150, 1.05, True, "passed"),
    ],
)
def test_the_limit(tmp_path, total, limit, disturbed, status):
    cases = perf_cases(tmp_path, "a")
    baselines = Baselines([record(tmp_path, ("a", 100))], cases)
    assert baselines.apply(cases[0], measured(total, disturbed=disturbed), limit).status == status


def test_a_result_without_a_host_total_is_left_alone(tmp_path):
    cases = perf_cases(tmp_path, "a")
    baselines = Baselines([record(tmp_path, ("a", 1))], cases)
    assert baselines.apply(cases[0], measured(None), 1.05) == measured(None)


def test_a_measured_baseline_keeps_the_speedup_and_the_limit_still_holds(tmp_path):
    cases = perf_cases(tmp_path, "a")
    baselines = Baselines([record(tmp_path, ("a", 10))], cases)
    outcome = baselines.apply(cases[0], measured(100, baseline="torch", speedup=4), 1.05)
    assert (outcome.status, outcome.timing.speedup) == ("failed", 4)


@pytest.mark.parametrize(
    ("names", "times", "note"),
    [
        (["a", "a"], [("a", 1)], "ambiguous"),
        (["a"], [("a", 1), ("a", 2)], "ambiguous"),
        (["a"], [("b", 1)], "no time for a"),
    ],
)
def test_what_cannot_be_paired_is_said(tmp_path, names, times, note):
    cases = perf_cases(tmp_path, *names)
    outcome = Baselines([record(tmp_path, *times)], cases).apply(cases[0], measured(100), 1.05)
    assert (outcome.status, outcome.timing.speedup) == ("passed", None)
    assert note in outcome.details["notes"][0]


def test_a_file_speaks_for_its_own_folder_and_operator(tmp_path):
    here, there, bare = (perf_cases(tmp_path / name, "a")[0] for name in ("here", "there", "bare"))
    files = [
        record(tmp_path / "here", ("a", 200)),
        record(tmp_path / "here", ("a", 900), op="Linear"),
        record(tmp_path / "there", ("a", 300)),
        record(tmp_path / "apart", ("a", 400)),
    ]
    cases = [here, there, bare]
    baselines = Baselines(files, cases)
    assert [baselines.apply(c, measured(100), 1.05).timing.speedup for c in cases] == [2, 3, 4]


@pytest.mark.parametrize("text", ["1523.5", "1,523.5", "1523,5", "1.5235E+03"])
def test_times_as_spreadsheets_spell_them(tmp_path, text):
    cases = perf_cases(tmp_path, "a")
    baselines = Baselines([record(tmp_path, ("a", text), ("b", "n/a"))], cases)
    assert baselines.apply(cases[0], measured(100), 1.05).timing.baseline_latency_us == 1523.5


@pytest.mark.parametrize("text", ["fast", "1,234", "0", "-3", "inf"])
def test_a_bad_time_names_its_line(tmp_path, text):
    with pytest.raises(FarmError, match=r"BaseLine\.csv:3: BaseLine\(us\)"):
        Baselines([record(tmp_path, ("a", 1), ("b", text))], [])


def test_every_real_file_is_read_and_found_from_its_cases(real_data):
    folders = list((real_data / "atb").glob("cases/high_level_test/*/Performance*"))
    corpus = load(folders)
    files = beside(folder / "cases.csv" for folder in folders)
    assert sorted(files) == sorted(path.absolute() for path in corpus.baseline_files)
    baselines = Baselines(files, corpus.cases)
    softmax = next(case for case in corpus.cases if case.name == "SoftmaxOperation2")
    assert baselines.apply(softmax, measured(100), 1.05).timing.baseline_latency_us == 145.38
