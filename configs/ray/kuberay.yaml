# A KubeRay cluster with a worker group for each SoC. The image holds CANN, torch_npu and the farm.
# It also needs `pip install 'ray[default]==2.61.0'`: KubeRay's probes ask Ray's dashboard agent,
# which a minimal Ray does not serve, and the pods would never become ready.
#   kubectl create secret generic farm-token --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -f configs/ray/kuberay.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: npu-farm
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        containers:
          - name: head
            image: registry.example.com/npu-farm:0.1.0
            env:
              - &mode {name: RAY_AUTH_MODE, value: token}
              - &token
                name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: farm-token, key: token}}
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9"}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: ascend-910b
      replicas: 2
      rayStartParams:
        labels: soc=Ascend910B
        resources: '"{\"NPU\": 8}"'
        # History and quarantine go by a node's name, so it is the host's and not the pod's.
        node-name: $HOST_NAME
      template:
        spec:
          nodeSelector: {example.com/soc: Ascend910B}
          containers:
            - &worker
              name: worker
              image: registry.example.com/npu-farm:0.1.0
              env:
                - *mode
                - *token
                - {name: RAY_worker_niceness, value: "0"}
                - name: HOST_NAME
                  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
              resources:
                # Use the resource name that your Ascend device plugin advertises.
                limits: {cpu: "64", memory: 256Gi, huawei.com/Ascend910: "8"}
    - groupName: ascend-950
      replicas: 1
      rayStartParams:
        labels: soc=Ascend950
        resources: '"{\"NPU\": 8}"'
        node-name: $HOST_NAME
      template:
        spec:
          nodeSelector: {example.com/soc: Ascend950}
          containers:
            - *worker
