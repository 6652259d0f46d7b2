import pytest

from farm.devices import cuda
from farm.devices.base import best_kind
from farm.devices.cpu import available_memory
from farm.devices.cuda import Cuda
from farm.devices.npu import Npu
from farm.errors import FarmError
from tests.support.ascend import DOUBLES, environment

NVIDIA_SMI = """#!/bin/sh
case $1 in
--query-gpu=*)
  echo '0, GPU-aa11, 31, 0, 4, 81559, 570.1, NVIDIA H100'
  echo '1, GPU-bb22, [N/A], 98, 500, 81559, 570.1, NVIDIA H100' ;;
*) echo 'GPU-bb22, 4242' ;;
esac
"""


@pytest.fixture
def tools(monkeypatch, tmp_path):
    """A host whose only driver tools are those that the test adds."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("farm.devices.tools._DRIVER_FOLDERS", ())
    monkeypatch.setattr("farm.devices.npu._installed", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def add(name, text):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    return add


@pytest.fixture
def ascend(monkeypatch):
    for name, value in environment(count=4, busy=2).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv(Npu.visibility_variable, raising=False)
    monkeypatch.syspath_prepend(DOUBLES)


def test_without_accelerators_the_default_is_the_cpu(tools):
    assert best_kind() == "cpu"


def test_a_missing_npu_says_what_is_missing(tools):
    with pytest.raises(FarmError, match="npu-smi is not on the PATH, and torch_npu is not"):
        Npu.discover()


def test_a_broken_driver_tool_is_quoted(tools):
    tools("npu-smi", "#!/bin/sh\necho 'dcmi module initialize failed'; exit 1")
    with pytest.raises(FarmError, match="dcmi module initialize failed"):
        Npu.discover()


def test_npus_come_first_and_by_logic_id(ascend):
    assert best_kind() == "npu"
    assert [(card.id, len(card.pids)) for card in Npu.discover()] == [
        (0, 0),
        (1, 0),
        (2, 2),
        (3, 0),
    ]


def test_only_visible_npus_are_listed(ascend, monkeypatch):
    monkeypatch.setenv(Npu.visibility_variable, "1,3")
    assert [card.id for card in Npu.discover()] == [1, 3]


@pytest.mark.parametrize(("value", "cause"), [("3,1", "ascending"), ("7", "ids are 0, 1, 2, 3")])
def test_a_visibility_that_cann_would_refuse(ascend, monkeypatch, value, cause):
    monkeypatch.setenv(Npu.visibility_variable, value)
    with pytest.raises(FarmError, match=cause):
        Npu.discover()


@pytest.mark.parametrize(("value", "ids"), [("1,0", [1, 0]), ("GPU-bb", [1]), ("0,9,1", [0])])
def test_gpus_are_visible_as_cuda_has_it(tools, monkeypatch, value, ids):
    tools("nvidia-smi", NVIDIA_SMI)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert [card.id for card in Cuda.listed()] == ids


def test_a_gpu_that_torch_cannot_use_is_passed_over(tools, monkeypatch):
    tools("nvidia-smi", NVIDIA_SMI)
    monkeypatch.setattr(cuda, "_torch_has_cuda", lambda: False)
    assert [(card.temperature_c, card.pids) for card in Cuda.listed()] == [
        (31, ()),
        (None, (4242,)),
    ]
    assert best_kind() == "cpu"
    with pytest.raises(FarmError, match="built without CUDA"):
        Cuda.discover()


def test_a_container_has_what_its_limit_leaves(tmp_path):
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert available_memory(tmp_path) == 700
    (tmp_path / "memory.max").write_text("max\n")
    assert available_memory(tmp_path) > 1 << 20
