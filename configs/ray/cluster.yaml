# Ray's cluster launcher, for hosts that you reach by SSH: ray up configs/ray/cluster.yaml
# Every host has the farm installed in /opt/farm, and the same token in ~/.ray/auth_token.
# Ray counts each host's NPUs, and the farm asks each for its SoC.
cluster_name: npu-farm

provider:
  type: local
  head_ip: ray-head.example.com
  worker_ips: [npu-910b-1.example.com, npu-950-1.example.com]

auth:
  ssh_user: farm

head_start_ray_commands:
  - >-
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
    RAY_worker_niceness=0
    /opt/farm/bin/ray start --head --port=6379 --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - >-
    source /usr/local/Ascend/ascend-toolkit/set_env.sh &&
    RAY_AUTH_MODE=token RAY_worker_niceness=0
    /opt/farm/bin/ray start --address=$RAY_HEAD_IP:6379
