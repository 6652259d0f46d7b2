"""Builds and runs one test for an NPU or its simulator. Every failure exits with 1."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("-r", "--run-mode", choices=["sim", "npu"], required=True)
parser.add_argument("-v", "--soc-version", choices=["a5"], required=True)
parser.add_argument("-t", "--testcase", required=True)
parser.add_argument("-g", "--gtest_filter", default="*")
parser.add_argument("-w", "--without-build", action="store_true")
args = parser.parse_args()


def step(name, command, folder):
    if subprocess.run(command, cwd=folder).returncode:
        print(f"{name} failed: {command}")
        sys.exit("run failed: a command returned a non-zero exit status")


source = Path(__file__).resolve().parents[1] / "npu/a5/src/st"
build = source / "build"
if not os.environ.get("ASCEND_HOME_PATH"):
    sys.exit("run failed: ASCEND_HOME_PATH is not set")
if not args.without_build:
    shutil.rmtree(build, ignore_errors=True)
    build.mkdir()
    step("build", ["cmake", f"-DTEST_CASE={args.testcase}", ".."], build)
    step("build", ["cmake", "--build", "."], build)
step("gen golden", [sys.executable, source / "testcase" / args.testcase / "gen_data.py"], build)
if args.run_mode == "sim":
    (build / "bin/camodel_log").mkdir(exist_ok=True)
    os.environ["CAMODEL_LOG_PATH"] = "camodel_log"
step("run binary", [f"./{args.testcase}", f"--gtest_filter={args.gtest_filter}"], build / "bin")
