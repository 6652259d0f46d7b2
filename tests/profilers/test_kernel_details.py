import csv
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.profilers.base import Launch, NoProfile
from farm.profilers.kernel_details import MARKER_LENGTH, read_launches

HEADER = "Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,aiv_vec_ratio"
ADD = 'aclnnAdd_AddAiCore_Add,Add,AI_VECTOR_CORE,1780000000000010.251\t,6.120,"""4,8;4,8""",0.12'
MARKER = f'neg,Neg,AI_VECTOR_CORE,1780000000000010.250\t,1.5,"""{MARKER_LENGTH}""",N/A'


def read(folder, *lines, encoding="utf-8", newline="\n"):
    path = folder / "kernel_details.csv"
    path.write_text("\n".join([*lines, ""]), encoding, newline=newline)
    return read_launches(path)


@pytest.mark.parametrize("form", [{}, {"encoding": "utf-8-sig"}, {"newline": "\r\n"}])
def test_launches_come_in_the_order_of_their_starts(tmp_path, form):
    add = Launch("aclnnAdd_AddAiCore_Add", "AI_VECTOR_CORE", 6.12, {"aiv_vec": 0.12})
    assert read(tmp_path, HEADER, ADD, "", MARKER, **form) == [None, add]


def test_another_negation_is_no_marker(tmp_path):
    [launch] = read(tmp_path, HEADER, MARKER.replace(str(MARKER_LENGTH), f"2,{MARKER_LENGTH}"))
    assert (launch.name, launch.pipes) == ("neg", {})


@pytest.mark.parametrize("cell", ["N/A", "", "nan", "inf", "-1"])
def test_a_missing_duration_is_not_zero(tmp_path, cell):
    assert math.isnan(read(tmp_path, HEADER, ADD.replace("6.120", cell))[0].us)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "has no column Name"),
        ([HEADER.replace("Duration", "Length"), ADD], r"has no column Duration\(us\)"),
        ([HEADER, ADD, ADD[:40]], "kernel_details.csv:3: 3 cells under 7 columns"),
        ([HEADER, ADD.replace("1780000000000010.251", "N/A")], ":2: the start time"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, lines, message):
    with pytest.raises(NoProfile, match=message):
        read(tmp_path, *lines)


@given(
    st.lists(
        st.tuples(st.from_regex(r'[a-z][\w,;"<>: ]*[a-z]', fullmatch=True), st.floats(0, 1e6))
    ),
    st.permutations(HEADER.split(",")),
)
def test_any_name_and_any_order_of_columns_reads_back(tmp_path_factory, kernels, columns):
    path = tmp_path_factory.getbasetemp() / "kernel_details.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, "N/A")
        writer.writeheader()
        for start, (name, us) in enumerate(kernels):
            writer.writerow({"Name": name, "Start Time(us)": start, "Duration(us)": us})
    assert [(launch.name, launch.us) for launch in read_launches(path)] == kernels
