# The pods claim a card with 20 GiB. That passes over the better-ranked T4s, for A10Gs.
# NVIDIA's DRA driver installs the DeviceClass.
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: gpu-spot}
spec:
  priority: 20
  capacityType: Spot
  maxNodes: 8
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
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: device.driver == 'gpu.nvidia.com'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('20Gi'))
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 2
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: large-gpu}]
      containers:
        - name: main
          image: nginx
          resources:
            requests: {cpu: 2, memory: 8Gi}
            claims: [{name: gpu}]
