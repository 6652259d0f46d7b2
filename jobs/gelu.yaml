# A custom operator, taken from its sources to a verdict: farm run jobs/gelu.yaml
# Its kernel is plain C++, so it needs only a compiler. Edit gelu/gelu.cpp, and it is built again.
custom_operators:
  - folder: gelu
    class: elementwise
    flags: [-O3, -march=native, -fno-trapping-math]
    gate:
      rule: A
      match_rate: 0.9999
      min_speedup: 1.5
