# A first sweep: farm run jobs/demo.yaml
# Paths are relative to this file. docs/reference.md lists every setting.
cases:
  - cases/func.csv
  - cases/perf.csv
timeout: 120
