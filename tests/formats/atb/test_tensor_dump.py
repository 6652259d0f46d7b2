import os
from contextlib import suppress

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import FarmError, Unsupported
from farm.formats.atb import tensor_dump
from farm.formats.atb.tensor_file import read_header
from farm.tensors.dtypes import same_bits

HEADER = b"$Version=1.0\n$Object.Count=0\nformat=2\ndtype=1\ndims=2,3\n$End=1\n"
NUMBERS = st.sampled_from(
    ["0", "0", "1", "2", "3", "12", "13", "27", "34", "-1", "", "x", "1_0", "9" * 12, "9" * 5000]
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.bin"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e5m2, torch.bool, torch.int64])
@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[0, 1], lambda x: x[:0]])
def test_a_tensor_reads_back(path, dtype, view):
    tensor = view(torch.arange(8, 14).view(2, 3).to(dtype))
    path.write_bytes(tensor_dump.dumps(tensor))
    assert same_bits(tensor_dump.load(path), tensor)


def test_elements_that_look_like_a_header_are_elements(path):
    path.write_bytes(HEADER.replace(b"\n", b"\r\n") + b"\n$End=1\nabcd")
    assert tensor_dump.load(path).numpy().tobytes() == b"\n$End=1\nabcd"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no \\$End line"),
        (HEADER + bytes(11), "holds 11 bytes, but float16\\[2,3\\] takes 12"),
        (HEADER + bytes(13), "holds 13 bytes"),
        (HEADER.replace(b"dtype=1\n", b""), "has no dtype"),
        (HEADER.replace(b"dtype=1", b"dtype=5"), "no dtype has the number 5"),
        (HEADER.replace(b"2,3", b"-2,-3") + bytes(12), "no shape"),
        (HEADER.replace(b"2,3", b"0" + b",999999999999" * 3), "no shape"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(path, data, words):
    path.write_bytes(data)
    with pytest.raises(FarmError, match=f"x.bin: .*{words}"):
        read_header(path)


def test_a_pipe_is_refused_and_not_waited_for(path):
    os.mkfifo(path)
    with pytest.raises(FarmError, match="not a regular file"):
        read_header(path)


@settings(max_examples=300)
@given(
    NUMBERS,
    st.lists(NUMBERS, max_size=4),
    st.integers(0, 8),
    st.binary(max_size=8),
    st.integers(0, 200),
)
def test_any_header_gives_its_tensor_or_a_message(path, dtype, dims, size, noise, place):
    header = f"format=2\ndtype={dtype}\ndims={','.join(dims)}\n$End=1\n".encode()
    path.write_bytes(header[:place] + noise + header[place:] + bytes(size))
    with suppress(FarmError, Unsupported):
        assert tensor_dump.load(path).shape == read_header(path).spec.shape
