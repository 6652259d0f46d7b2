import shutil
from pathlib import Path

import pytest
import torch

from farm.formats.atb import tensor_dump
from tests.support import ttk
from tests.support.command import spawn
from tests.support.rows import add_row, row, write_rows

DECLARED = {"OutNum": "1", "OutDType": "float16", "OutFormat": "nd"}


@pytest.fixture(scope="package")
def swept(tmp_path_factory):
    """The store of one sweep, whose case files, tensor files and plugin are gone."""
    root = tmp_path_factory.mktemp("debugging")
    inputs = root / "inputs"
    inputs.mkdir()
    (inputs / "x.bin").write_bytes(tensor_dump.dumps(torch.arange(140).view(2, 70).half()))
    faults = ("segfault", "hang", "race", "half", "layout")
    rows = [
        add_row("tail", "512,7169", OutShape="512,7169", **DECLARED),
        add_row("sound", "16,128"),
        add_row("from_file", "2,70", InTensorFile="x.bin"),
        add_row("twin", "4,64"),
        add_row("twin", "4,128"),
        add_row("other_soc", SocVersion="Ascend950"),
        add_row("unreadable", "16,x"),
        add_row("negative", "16,64", {"elewiseType": 99}),
        row("Linear", {"hasBias": False}, "96,96;200,96", OutShape="96,200", **DECLARED),
        *(add_row(fault, "16,64", {"fault": fault}) for fault in faults),
    ]
    view = {"tensor_storage_shapes": "((40,500),(40,200))", "tensor_view_strides": "((500,2),None)"}
    ttk_rows = [
        ttk.e2e("torch.add", "((40,200),(40,200))", "('float16',)", testcase_name="ttk", **view)
    ]
    files = [write_rows(inputs / "atb.csv", rows), ttk.write_rows(inputs / "ttk.csv", ttk_rows)]
    plugin = shutil.copy(Path(__file__).with_name("kernels.py"), inputs)
    flags = ["--provider", "buggy", "--seed", 7, "--timeout", 6, "--label", "commit=1f3a"]
    done = spawn("run", *files, "--plugin", plugin, *flags, "--results", root / "store")
    assert done.returncode == 1, done.stderr
    shutil.rmtree(inputs)
    return root / "store"
