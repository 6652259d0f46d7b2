"""Builds and runs one test on the CPU."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("-t", "--testcase", required=True)
parser.add_argument("-g", "--gtest_filter", default="*")
parser.add_argument("--cxx")
parser.add_argument("--no-install", action="store_true", required=True)
args = parser.parse_args()

source = Path(__file__).resolve().parent / "cpu/st"
build = source / "build"
options = [f"-DTEST_CASE={args.testcase}"] + [f"-DCMAKE_CXX_COMPILER={args.cxx}"] * bool(args.cxx)
subprocess.run(["cmake", "-S", source, "-B", build, *options], check=True)
subprocess.run(["cmake", "--build", build], check=True)
shutil.copy(source / "testcase" / args.testcase / "gen_data.py", build)
subprocess.run([sys.executable, "gen_data.py"], cwd=build, check=True)
program = [f"./{args.testcase}", f"--gtest_filter={args.gtest_filter}"]
subprocess.run(program, cwd=build / "bin", check=True)
