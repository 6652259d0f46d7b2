"""A strict double of TTK's command line: it takes only what TTK documents.

A row's `attributes` steer it. `result` overrides cells of the result row, and `act` is `hang`,
`vanish` (no result row), `refuse` (a set-up error) or `tail` (a wrong end of the output).
What it was given comes back in `precision_metrics`. With DOUBLE_TTK_OLDER, dumps have older names.
"""

import argparse
import ast
import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SHARED = "testcase_name attributes input_data_ranges precision_tolerances absolute_precision "
KERNEL = (
    "op_name input_shapes input_dtypes input_formats output_shapes output_dtypes output_formats "
    "input_ori_shapes input_ori_formats output_ori_shapes output_ori_formats "
    "output_inplace_indexes output_shape_unknown_indexes manual_input_binaries "
    "manual_golden_binaries"
)
API = (
    "api_name tensor_view_shapes tensor_dtypes tensor_formats tensor_storage_shapes "
    "tensor_view_strides tensor_view_offsets output_tensor_indexes"
)
COLUMNS = {
    "kernel": SHARED + KERNEL,
    "aclnn": f"{SHARED}{API} scalar_dtypes scalar_data_ranges",
    "e2e": f"{SHARED}{API} golden_api",
}
METHODS = "close stat_rel_err mixed cosine binary requant cross_check"

parser = argparse.ArgumentParser(prog="ttk", allow_abbrev=False)
parser.add_argument("mode", choices=COLUMNS)
parser.add_argument("-i", type=Path, required=True)
parser.add_argument("-o", type=Path, required=True)
parser.add_argument("--devices", "--device-whitelist", type=int, required=True)
parser.add_argument("--pc", type=int, choices=[1], required=True)
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--proc-timeout", type=int, required=True)
parser.add_argument("--compare", choices=METHODS.split())
parser.add_argument("--input-dist", choices=["uniform", "normal"])
parser.add_argument("--golden-mode", choices=["Enable", "Disable", "Promote"])
parser.add_argument("--dump", default="")
parser.add_argument("--dump-on-fail", action="store_true")
parser.add_argument("--dump-format", choices=["bin", "npy", "pt", "print"], default="bin")
parser.add_argument("--plugin", default="")
args = parser.parse_args()

assert args.i.is_absolute()
assert args.o.is_absolute()
assert args.seed, "0 means no seed"
assert "ASCEND_RT_VISIBLE_DEVICES" not in os.environ, "it renumbers the devices"
assert all(Path(path).is_file() for path in args.plugin.split(",") if path)
Path("log").mkdir()  # Runs that share a working folder collide.

with args.i.open(newline="", encoding="utf-8") as file:
    (row,) = csv.DictReader(file)
assert set(row) <= set(COLUMNS[args.mode].split()), row
for name in ast.literal_eval(row.get("manual_input_binaries", "()")):
    assert name is None or Path(name).is_file(), name
steering = ast.literal_eval(row["attributes"]) if "'result'" in row.get("attributes", "") else {}
act = steering.get("act")

if act == "refuse":
    parser.error("ASCEND_OPP_PATH is not set")
if act == "hang":
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    print("worker", worker.pid, flush=True)
    time.sleep(600)

compared = args.golden_mode != "Disable"
precision = "SUPPRESSED" if not compared else "87.5%" if act == "tail" else "100%"
result = {
    "testcase_name": row["testcase_name"],
    "precision_status": "SKIP" if not compared else "FAIL" if act == "tail" else "PASS",
    "precision_metrics": repr({**vars(args), "i": None, "o": None}),
    **{
        "kernel": {
            "dyn_precision": precision,
            "cst_precision": "CST_OFF",
            "dyn_perf_us": "12.5",
            "perf_status": "PASS",
            "memory_oob_status": "PASS",
        },
        "aclnn": {"precision": precision, "api_perf_us": "90", "op_perf_us": "7.5"},
        "e2e": {"eager_precision": precision, "eager_device_perf_us": "3.5"},
    }[args.mode],
    **steering.get("result", {}),
}
with args.o.open("w", newline="", encoding="utf-8") as file:
    csv.writer(file).writerows([result.keys(), *([] if act == "vanish" else [result.values()])])

golden = np.random.default_rng(args.seed).uniform(1, 2, (64, 100)).astype(np.float32)
output = golden.astype(np.float16)
if act == "tail":
    output[:, 96:] = 0
# Older releases write flat files (ttk/core_modules/npu/op/profiling.py, __dump_output).
older, case = os.environ.get("DOUBLE_TTK_OLDER"), row["testcase_name"]
dumps = Path(os.environ["NPU_DUMP_PATH"], "" if older else case)
dumps.mkdir(parents=True)
for role, name, array in (
    ("in", f"{case}_dyn_input_0" if older else "input_dyn_0_float16", output),
    ("out", f"{case}_dyn_output_0" if older else "output_dyn_0_float16", output.ravel()),
    ("golden", f"{case}_golden_0" if older else "golden_0_float32", golden),
):
    if role in args.dump.split(",") or (args.dump_on_fail and act == "tail"):
        path = dumps / f"{name}.{args.dump_format}"
        np.save(path, array) if args.dump_format == "npy" else array.tofile(path)
