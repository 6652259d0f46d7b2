"""TTK's files through `farm run`."""

import csv
from collections import Counter

from tests.support import ascend
from tests.support.command import spawn
from tests.support.sweeps import by_name, results
from tests.support.ttk import e2e, kernel, write_rows


def test_real_rows_of_stock_torch_pass_and_the_others_say_why_not(real_data, tmp_path):
    done = spawn("run", real_data / "ttk", "--device", "cpu", "--workers", 1, "--results", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr

    def is_stock(op):
        return op.startswith("torch.") and not op.startswith("torch.ops.")

    seen = Counter((is_stock(r["op"]), r["status"], bool(r["reason"])) for r in results(tmp_path))
    assert seen == {(True, "passed", False): 38, (False, "unsupported", True): 95}


def test_a_sweep_on_an_npu(tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "swiglu.py").write_text(
        "__spec__ = {'torch_npu.npu_swiglu': 'Spec'}\n"
        "class Spec:\n"
        "    def golden(x, **kwargs):\n"
        "        gate, value = x.float().chunk(2, -1)\n"
        "        return [gate * gate.sigmoid() * value]\n"
    )
    one, gelu = "((4,8),)", "torch.nn.functional.gelu"
    views = {"tensor_storage_shapes": "(99,)", "tensor_view_strides": "(16,2)"}
    rows = {
        "view": (e2e("torch.add", tensor_view_offsets="(0,1)", **views), "passed"),
        "in_place": (e2e("torch.Tensor.relu_", one, **views), "passed"),
        "factory": (e2e("torch.ones", "()", attributes="{'size': [3]}"), "passed"),
        "nz": (e2e("torch.add", tensor_formats="(29,2)"), "passed"),
        "golden_api": (e2e("torch_npu.npu_gelu", one, "float16", golden_api=gelu), "passed"),
        "wrong": (e2e("torch_npu.npu_fast_gelu", one, golden_api=gelu), "failed"),
        "spec": (e2e("torch_npu.npu_swiglu", one, "float16"), "passed"),
        "no_reference": (e2e("torch_npu.npu_gelu", one), "unsupported"),
        "no_operator": (e2e("torch_npu.npu.set_device", "()"), "unsupported"),
        "fallback": (e2e("torch.softmax", one, attributes="{'dim': 0}"), "unsupported"),
        "../../bad cell": (e2e("torch.add", "((4,8),(4,"), "invalid"),
    }
    write_rows(tmp_path / "e2e.csv", [{"testcase_name": n, **row} for n, (row, _) in rows.items()])
    write_rows(tmp_path / "kernel.csv", [kernel(testcase_name="kernel")])
    done = spawn(
        *("run", "e2e.csv", "kernel.csv", "--device", "npu", "--workers", 1, "--plugin", "specs"),
        *("--ttk-checkout", ascend.DOUBLES / "ttk_checkout", "--dump-on-fail", "-o", "out.csv"),
        env=ascend.environment(fallback="aten::_softmax") | {"ASCEND_RT_VISIBLE_DEVICES": "1"},
        cwd=tmp_path,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    stored = by_name(results(tmp_path / "results"))
    due = {name: status for name, (_, status) in rows.items()} | {"kernel": "passed"}
    assert {name: record["status"] for name, record in stored.items()} == due, done.stdout
    assert stored["kernel"]["provider"] == "ttk"
    assert "'devices': 1," in stored["kernel"]["details"]
    assert len(list(tmp_path.glob("results/**/golden_0_float32_shape_4x8.bin"))) == 1
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == len(due)
