# A small C library that the farm builds itself. `bash jobs/library/make_history.sh` creates it.
cases: library/cases.csv
plugins: library/plugin.py
rules: false   # It is not ATB, whose Sigmoid takes no float32.
device: cpu
workers: 1
track: library
bisect_minutes: 2

source:
  repo: ../demo-library
  build: mkdir -p build && cc -O2 -shared -fPIC -o build/libk.so src/*.c -lm
  artifacts: [build/libk.so]
  operators: {Activation: ["src/*"]}
