# What every job at your site shares. A job takes it with `extends: ../configs/site.yaml`.
address: ray-head.example.com:6379
device: npu
provider: atb
retries: 1

# Each node sources these before an executor starts.
setup:
  - /usr/local/Ascend/ascend-toolkit/set_env.sh
per_soc:
  Ascend910B:
    setup: /opt/atb/910b/output/atb/set_env.sh
  Ascend950:
    setup: /opt/atb/950/output/atb/set_env.sh
