import os
import shutil
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import FarmError
from farm.store.importing import read_batches
from farm.store.importing.batch import Given
from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import records

CASE_HEADER = (
    "CaseNum|CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape|OutNum|OutDType|OutFormat|"
    "OutShape|InTensorFile|TestType|SocVersion|ExpectedError"
)
RESULT_HEADER = "ActualError|Result|CasePassed|SetupTime(us)|TotalTime(us)|Error1‰"


def atb_case(name, shape, kind="Function", socs="Ascend910B,Ascend310P", file=""):
    tensors = f"2|float16;float16|nd;nd|{shape};{shape}|1|float16|nd|{shape}|{file}"
    return f'1|{name}|ElewiseOperation|{{"elewiseType":8}}|{tensors}|{kind}|{socs}|NO_ERROR'


ATB = {
    atb_case("Add", "2,4"): "NO_ERROR|succ:1 fail:0|Yes|800|950.5|100.0%",
    atb_case("AddPerf", "8,8", "Performance"): "NO_ERROR|succ:400 fail:0|Yes|20|61.25|100.0%",
    atb_case("Wrong", "4,4"): "NO_ERROR|succ:0 fail:1|No|800|900|12.5%",
    atb_case("Partly", "4,8"): "NO_ERROR|succ:2 fail:1|Yes|800|900|99.0%",
    atb_case("Left", "4,2"): "|||||",
}
ATB_TEXT = "\n".join([f"{CASE_HEADER}|{RESULT_HEADER}", *map("|".join, ATB.items())])

SHAPES = '"((2,3),)","(\'float16\',)","((2,3),)","(\'float16\',)"'
TTK_TEXT = f"""testcase_name,op_name,precision_status,dyn_precision,dyn_perf_us,soc,input_shapes,\
input_dtypes,output_shapes,output_dtypes
good,abs,PASS,100.0%,3.25,Ascend910B3,{SHAPES}
wrong,neg,FAIL,61.0%,3.5,Ascend910B3,{SHAPES}
never_ran,exp,PASS,DYN_OPERATOR_NOT_FOUND,----,Ascend910B3,{SHAPES}
crashed,log,PROFILE_CRASH,PROFILE_CRASH,PROFILE_CRASH,PROFILE_CRASH,{SHAPES}
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def saved(tmp_path, text, name="add_csvopstest_result.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def stored(store, columns):
    rows = records(store, "sql", f"SELECT {columns} FROM results ORDER BY started_at, source_line")
    return [tuple(row.values()) for row in rows]


def test_atb_rows_keep_their_verdicts_and_times_and_get_a_sweeps_ids(store, tmp_path):
    records(
        store, "import", saved(tmp_path, ATB_TEXT.replace("|", "  |")), "--soc", "910B", status=0
    )
    assert stored(store, "status, latency_us, host_total_us") == [
        ("passed", None, 950.5),
        ("passed", 61.25, 61.25),
        ("failed", None, 900),
        ("failed", None, 900),
        ("skipped", None, None),
    ]
    assert set(stored(store, "soc, target_soc, provider")) == {("Ascend910B", "Ascend910B", "atb")}
    cases = saved(tmp_path, "\n".join([CASE_HEADER, *ATB]), "add.csv")
    listed = invoke("list", cases, "--format", "csv").stdout
    assert all(case_id in listed for (case_id,) in stored(store, "case_id"))


def test_negative_rows_go_by_case_passed_alone(store, tmp_path):
    refusal = "I:ERROR_INVALID_TENSOR_DIM"
    rows = [
        atb_case(name, shape).replace("NO_ERROR", expected) + f"|{actual}|{counts}|{verdict}|||"
        for name, shape, expected, actual, counts, verdict in [
            ("Refused", "1,1", refusal, refusal, "succ:0 fail:1", "Yes"),
            ("Stopped", "1,2", "S:NO_ERROR", "S:NO_ERROR", "succ:0 fail:1", "Yes"),
            ("Accepted", "1,3", refusal, "I:NO_ERROR", "succ:0 fail:1", "No"),
        ]
    ]
    header = f"{CASE_HEADER}|{RESULT_HEADER}"
    multi_card = saved(tmp_path, header, "all_reduce_csvopstest_result.csv")
    records(store, "import", multi_card, saved(tmp_path, "\n".join([header, *rows])), status=0)
    assert stored(store, "status") == [("passed",), ("passed",), ("failed",)]
    assert invoke("import", multi_card, "--results", store.root).exit_code == 2


def test_a_row_that_atb_did_not_verify_is_no_pass(store, tmp_path):
    row = atb_case("Add", "2,4") + "|NO_ERROR|succ:1 fail:0|Yes|800|||"
    text = f"{CASE_HEADER}|{RESULT_HEADER}|PrecisionPercent\n{row}"
    records(store, "import", saved(tmp_path, text), status=0)
    assert stored(store, "status") == [("skipped",)]


def test_a_file_without_a_time_takes_its_own_and_a_copy_adds_nothing(store, tmp_path):
    path = saved(tmp_path, ATB_TEXT)
    written = datetime(2025, 3, 1, tzinfo=timezone.utc)
    os.utime(path, (written.timestamp(),) * 2)
    for each in (path, shutil.copy(path, tmp_path / "copy.csv")):
        records(store, "import", each, "--soc", "910B", status=0)
    assert [(run.started_at, run.planned) for run in store.runs()] == [(written, 5)]


def test_files_given_one_time_are_one_run_and_nights_make_a_history(store, tmp_path):
    ttk = saved(tmp_path, TTK_TEXT, "abs_result.csv")
    for day, text in ((1, ATB_TEXT), (2, ATB_TEXT.replace("succ:1 fail:0|Yes", "|No"))):
        flags = "--soc", "910B", "--started-at", f"2025-03-0{day}", "--commit", f"c{day}"
        [run] = records(store, "import", saved(tmp_path, text), ttk, *flags)
        assert run["added"] == 9
    [change] = records(store, "regressions", status=1)
    assert (change["case_name"], change["suspects"]) == ("Add", ["commit c1..c2"])


@pytest.mark.parametrize(
    ("socs", "soc"), [("Ascend950", "Ascend950"), ("Ascend910B,Ascend310P", "unknown")]
)
def test_hardware_is_never_guessed(store, tmp_path, socs, soc):
    path = saved(tmp_path, ATB_TEXT.replace("Ascend910B,Ascend310P", socs))
    done = invoke("import", path, "--results", store.root)
    assert set(stored(store, "soc")) == {(soc,)}
    assert ("--soc" in done.stderr) == (soc == "unknown")


def test_ttk_rows_pass_only_if_every_cell_bears_it_out(store, tmp_path):
    records(store, "import", saved(tmp_path, TTK_TEXT), status=0)
    assert stored(store, "op, status, latency_us") == [
        ("abs", "passed", 3.25),
        ("neg", "failed", None),
        ("exp", "unsupported", None),
        ("log", "crashed", None),
    ]
    assert set(stored(store, "soc, chip, provider")) == {("Ascend910B", "Ascend910B3", "ttk")}


@pytest.mark.parametrize(
    "text",
    [
        "testcase_name,op_name,precision_status\nAdd,ElewiseOperation,PASS",
        "CaseName|OpName|CasePassed\nAdd|ElewiseOperation|Yes",
        f"{CASE_HEADER}|CasePassed\n{atb_case('Add', '2,4', file='gone.bin;gone.bin')}|Yes",
    ],
)
def test_a_row_without_its_tensors_takes_its_id_from_operator_and_name(store, tmp_path, text):
    plain = "started_at,case_name,op,soc,latency_us\n2025-01-01,Add,ElewiseOperation,910B,1"
    records(store, "import", saved(tmp_path, text), saved(tmp_path, plain, "plain.csv"), status=0)
    one, other = stored(store, "case_id, status")
    assert one == other


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ATB_TEXT.replace("|No|", "|Maybe|"), ":4: CasePassed: 'Maybe' is neither Yes nor No"),
        (ATB_TEXT.replace("61.25", "slow"), ":3: TotalTime(us): 'slow' is not a number"),
        (ATB_TEXT.replace("8,8;8,8", "8,x;8,8"), ":3: InShape"),
        (TTK_TEXT.replace("3.5", "3.5.1"), ":3: dyn_perf_us: '3.5.1' is not a number"),
    ],
    ids=range(4),
)
def test_a_bad_row_is_named_and_nothing_is_stored(store, tmp_path, text, message):
    done = invoke("import", saved(tmp_path, text), "--results", store.root)
    assert done.exit_code == 2
    assert f"add_csvopstest_result.csv{message}" in done.stderr
    assert not store.root.exists()


@given(
    st.sampled_from([ATB_TEXT, TTK_TEXT]),
    st.integers(0, 900),
    st.integers(0, 20),
    st.text(max_size=5),
)
def test_a_spoilt_file_is_read_or_refused_by_name(tmp_path, text, at, cut, insert):
    path = saved(tmp_path, text[:at] + insert + text[at + cut :])
    try:
        outcome = sum(len(batch.rows) for batch in read_batches([path], Given(soc="910B"))) > 0
    except FarmError as error:
        outcome = str(path) in str(error)
    assert outcome
