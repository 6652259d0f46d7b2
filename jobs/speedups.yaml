# Times each perf case compiled and eager, in turns on one device. Compiling needs g++.
cases: cases/perf.csv
provider: torch-compile
baseline: torch
