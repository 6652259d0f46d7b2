import sys

import pytest
import torch

from farm.errors import Unsupported
from farm.execution.apis.names import resolve
from tests.support.ttk import e2e, run_row


@pytest.mark.parametrize(
    "name",
    [
        "torch",
        "torch.os.mkdir",
        "torch.load",
        "torch.save",
        "torch.from_file",
        "torch.compile",
        "torch.manual_seed",
        "torch.set_default_dtype",
        "torch.set_num_threads",
        "torch.import_ir_module",
        "torch.__getattr__",
        "torch.__setattr__",
        "torch.add.__class__",
        "torch.serialization.load",
        "torch.hub.list",
        "torch.nn.Linear",
        "torch.nn.functional.handle_torch_function",
        "torch.nn.functional.torch.load",
        "torch.nn.functional.importlib.import_module",
        "torch.Tensor.backward",
        "torch.Tensor.apply_",
        "torch.Tensor.share_memory_",
        "torch.Tensor.__reduce_ex__",
        "torch.Tensor.__torch_dispatch__",
        "torch.ops.load_library",
        "torch.ops.import_module",
        "torch.ops.aten.from_file",
        "torch.ops.aten.save",
        "torch.ops.aten._print",
        "torch.ops.aten.add.overloads",
        "torch.ops.debugprims.load_tensor",
        "torch.ops.prim.Print",
        "os.getcwd",
        "builtins.len",
    ],
)
def test_only_tensor_operators_resolve(name):
    with pytest.raises(Unsupported):
        resolve(name, "cpu", ("torch",))


@pytest.mark.parametrize("column", ["api_name", "golden_api"])
def test_a_refused_name_is_never_called(tmp_path, column):
    target = str(tmp_path / "made")
    for name, attributes in (
        ("torch.os.mkdir", {"path": target}),
        ("torch.save", {"f": target}),
        ("torch.from_file", {"filename": target, "shared": True, "size": 4}),
    ):
        row = e2e("torch.abs", "((4,),)", attributes=repr(attributes)) | {column: name}
        assert run_row(row).status == "unsupported"
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def package(tmp_path, monkeypatch):
    name = f"ops_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text(
        "import os, torch\n"
        "from os import getcwd\n"
        "def twice(x, extra=0): return 2 * x + extra\n"
        "library = torch.library.Library(__name__, 'DEF')\n"
        "library.define('shift(Tensor x, Tensor(a!) into, float by=1.) -> ()')\n"
        "def shift(x, into, by=1.): into.copy_(x + by)\n"
        "library.impl('shift', shift, 'CPU')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return name


def test_a_package_is_imported_only_if_allowed(package):
    row = e2e(f"{package}.twice", "((4,),)", attributes="{'extra': 1}")
    outcome = run_row(row)
    assert (outcome.status, package in sys.modules) == ("unsupported", False)
    assert "--allow-package" in outcome.reason
    assert run_row(row, allow_packages=[package]).status == "passed"
    for imported in ("os.getcwd", "getcwd", "twice.__call__"):
        assert (
            run_row(e2e(f"{package}.{imported}"), allow_packages=[package]).status == "unsupported"
        )


def test_an_extensions_operators_need_its_package(package):
    row = e2e(f"torch.ops.{package}.shift", attributes="{'by': 3}", output_tensor_indexes="(1,)")
    assert (run_row(row).status, package in sys.modules) == ("unsupported", False)
    outcome = run_row(row, allow_packages=[package])
    assert (outcome.status, outcome.accuracy.elements) == ("passed", 32)


def test_an_allowed_package_must_be_installed():
    outcome = run_row(e2e("no_such_ops.f"), allow_packages=["no_such_ops"])
    assert outcome.status == "unsupported"
    assert "No module named" in outcome.reason


def test_an_overload_may_be_named():
    assert resolve("torch.ops.aten.add.Tensor", "cpu").function is torch.ops.aten.add.Tensor
