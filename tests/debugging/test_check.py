import json
import os

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.formats.atb import tensor_dump
from tests.support.command import invoke

GOLDEN = (torch.rand(12, 70, generator=torch.Generator().manual_seed(0)) + 1).bfloat16().float()
TAIL = torch.cat([GOLDEN[:, :64], torch.zeros(12, 6)], 1)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("golden.npy", GOLDEN.numpy())


def checked(*args):
    done = invoke("check", *args, "--format", "json")
    found = json.loads(done.stdout)
    assert done.exit_code == (found["status"] == "failed")
    return found


def refusal(*args):
    done = invoke("check", *args)
    assert done.exit_code == 2, done.output
    return done.stderr


def as_bfloat16(tensor):
    return tensor.numpy().astype(ml_dtypes.bfloat16)


def atb_file(tensor, name):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(tensor_dump.dumps(tensor.half()))


@pytest.mark.parametrize(
    ("name", "save", "flags"),
    [
        ("a.npy", lambda t, name: np.save(name, t.half().numpy()), ""),
        ("a.npy", lambda t, name: np.save(name, t.double().numpy()), ""),
        ("a.npy", lambda t, name: np.save(name, np.asfortranarray(t.numpy())), ""),
        ("a.npy", lambda t, name: np.save(name, t.numpy().astype(">f4")), ""),
        ("a.npy", lambda t, name: np.save(name, t.numpy()), "--dtype bf16"),
        ("a.npy", lambda t, name: np.save(name, as_bfloat16(t)), "--dtype bf16"),
        ("a.npy", lambda t, name: np.save(name, as_bfloat16(t).view("u2")), "--dtype bf16"),
        ("a.pt", lambda t, name: torch.save(t.bfloat16(), name), ""),
        ("a.pt", lambda t, name: torch.save({"out": torch.nn.Parameter(t)}, name), ""),
        ("a.bin", lambda t, name: torch.save([t], name), ""),
        ("a.bin", atb_file, ""),
        ("a.bin", lambda t, name: t.numpy().tofile(name), ""),
        ("a.bin", lambda t, name: t.half().numpy().tofile(name), "--dtype half"),
        ("output_0_bfloat16_shape_12x70.bin", lambda t, name: as_bfloat16(t).tofile(name), ""),
    ],
)
def test_every_way_to_save_a_tensor(name, save, flags):
    save(GOLDEN, name)
    assert checked(name, "golden.npy", *flags.split())["status"] == "passed"
    save(TAIL, name)
    found = checked(name, "golden.npy", *flags.split())
    assert (found["diagnosis"], found["bad_elements"]) == ("tail", 72)


@pytest.mark.parametrize("shape", ["12,70", "12x70", "(12, 70)", "[12 70]"])
def test_two_raw_files_as_a_catlass_sample_writes_them(tmp_path, shape):
    TAIL.half().numpy().tofile("c.bin")
    GOLDEN.numpy().tofile("g.bin")
    assert "--dtype" in refusal("c.bin", "g.bin")
    assert "--expected-dtype" in refusal("c.bin", "g.bin", "--dtype", "float16")
    flags = ["--dtype", "float16", "--expected-dtype", "float", "--compare", "catlass"]
    found = checked("c.bin", "g.bin", *flags, "--shape", shape, "--reduction", 4096, "-o", "m.svg")
    assert (found["diagnosis"], found["comparison"]) == (
        "tail",
        "catlass: |a-g| <= 2^-7*max(1,|g|)",
    )
    assert (tmp_path / "m.svg").read_text().startswith("<svg")


def test_shapes_are_compared_unless_one_is_given():
    np.save("flat.npy", GOLDEN.flatten().numpy())
    assert checked("flat.npy", "golden.npy")["diagnosis"] == "wrong_shape"
    assert checked("flat.npy", "golden.npy", "--shape", "12,70")["status"] == "passed"


def test_tolerances_and_a_third_party():
    np.save("a.npy", GOLDEN.numpy() * 1.01)
    files = ["a.npy", "golden.npy"]
    assert "1.01 times the reference" in invoke("check", *files).stdout
    assert checked(*files, "--compare", "close", "--tolerance", "rtol=0.02")["status"] == "passed"
    assert checked(*files, "--compare", "cross_check", "--third-party", "a.npy")["error_ratio"] < 1
    assert "third party" in refusal(*files, "--compare", "cross_check")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_no_file_is_unpickled(tmp_path):
    np.save("trap.npy", np.array([Trap()]))
    torch.save(Trap(), "trap.pt")
    torch.save(Trap(), "old.pt", _use_new_zipfile_serialization=False)
    for name in ("trap.npy", "trap.pt", "old.pt"):
        assert name in refusal(name, "golden.npy")
    assert not (tmp_path / "sprung").exists()


def test_files_that_hold_no_single_tensor(tmp_path):
    (tmp_path / "empty.bin").touch()
    (tmp_path / "odd.bin").write_bytes(b"abcde")
    (tmp_path / "values.txt").write_text("1 2 3 4\n")
    np.save("text.npy", np.array(["a"]))
    np.save("none.npy", np.zeros((0, 3)))
    np.savez("archive.npz", a=np.ones(3))
    torch.save([GOLDEN, GOLDEN], "two.pt")
    torch.save(GOLDEN.to_sparse(), "sparse.pt")
    torch.save(GOLDEN.to("meta"), "meta.pt")
    for name in {"absent.npy", ".", *os.listdir()} - {"golden.npy"}:  # noqa: PTH208
        assert f"Error: {name}" in refusal(name, "golden.npy")


def test_a_dtype_that_would_change_the_values_is_refused():
    assert "no int8" in refusal("golden.npy", "golden.npy", "--dtype", "int8")


@given(st.sampled_from(["npy", "pt"]), st.integers(0, 400), st.binary(max_size=3), st.booleans())
def test_damaged_files_give_a_verdict_or_a_message(tmp_path, suffix, place, junk, cut):
    torch.save(GOLDEN, "golden.pt")
    whole = (tmp_path / f"golden.{suffix}").read_bytes()
    rest = b"" if cut else whole[place + len(junk) :]
    (tmp_path / f"damaged.{suffix}").write_bytes(whole[:place] + junk + rest)
    done = invoke("check", f"damaged.{suffix}", "golden.npy")
    assert done.exit_code == 2 if cut else done.exit_code in (0, 1, 2)
