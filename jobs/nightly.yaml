# A nightly sweep of every SoC in a cluster. Set your addresses and paths in configs/site.yaml.
extends: ../configs/site.yaml
cases: cases/
track: nightly
timeout: 300

# With a source, the farm builds each commit itself. `farm ab` and `farm bisect` need one.
# source:
#   repo: ..
#   build: ./build.sh --release
#   artifacts: [build/libkernels.so]
#   operators: {RmsNorm: ["src/rmsnorm*"]}
# bisect_minutes: 60

# These run and are stored as they turn out, but do not fail the sweep until they expire.
known_failures: []
#  - case: RmsNorm*
#    soc: Ascend950
#    dtype: bf16
#    reason: the last row is not written when the batch is odd
#    expires: 2030-01-31
