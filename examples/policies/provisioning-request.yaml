# What Kueue makes for a job of four workers. The spot group can hold only three,
# so the whole request goes to on-demand.
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: gpu-spot}
spec:
  priority: 20
  capacityType: Spot
  maxNodes: 3
  instanceTypes: [g4dn.xlarge]
  zones: [us-east-1a, us-east-1b]
  aws: {region: us-east-1, autoScalingGroup: gpu-spot}
  node:
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: gpu}
spec:
  priority: 10
  maxNodes: 8
  instanceTypes: [g5.xlarge]
  zones: [us-east-1a, us-east-1b]
  aws: {region: us-east-1, autoScalingGroup: gpu}
  node:
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: train-worker}
template:
  spec:
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
    containers:
      - name: main
        image: nginx
        resources:
          requests: {cpu: 2, memory: 8Gi}
          limits: {nvidia.com/gpu: 1}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets:
    - count: 4
      podTemplateRef: {name: train-worker}
