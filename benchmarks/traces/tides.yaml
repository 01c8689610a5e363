# The groups for tides.csv: eight kinds of machine in one tier, at AWS's list prices for us-east-1.
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: c5-xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.17
  aws: {region: us-east-1, autoScalingGroup: c5-xlarge}
  instanceTypes: [c5.xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 3920m, memory: 6584Mi, pods: '58'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: c5-2xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.34
  aws: {region: us-east-1, autoScalingGroup: c5-2xlarge}
  instanceTypes: [c5.2xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 7910m, memory: 14162Mi, pods: '58'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: c5-4xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.68
  aws: {region: us-east-1, autoScalingGroup: c5-4xlarge}
  instanceTypes: [c5.4xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 15890m, memory: 28745Mi, pods: '110'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: m5-xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.192
  aws: {region: us-east-1, autoScalingGroup: m5-xlarge}
  instanceTypes: [m5.xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 3920m, memory: 14162Mi, pods: '58'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: m5-2xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.384
  aws: {region: us-east-1, autoScalingGroup: m5-2xlarge}
  instanceTypes: [m5.2xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 7910m, memory: 29317Mi, pods: '58'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: m5-4xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.768
  aws: {region: us-east-1, autoScalingGroup: m5-4xlarge}
  instanceTypes: [m5.4xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 15890m, memory: 59055Mi, pods: '110'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: r5-xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.252
  aws: {region: us-east-1, autoScalingGroup: r5-xlarge}
  instanceTypes: [r5.xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 3920m, memory: 29317Mi, pods: '58'}
---
apiVersion: stepwell.dev/v1
kind: NodeGroup
metadata: {name: r5-2xlarge}
spec:
  priority: 10
  capacityType: OnDemand
  maxNodes: 1000
  hourlyPrice: 0.504
  aws: {region: us-east-1, autoScalingGroup: r5-2xlarge}
  instanceTypes: [r5.2xlarge]
  zones: [us-east-1a]
  node:
    allocatable: {cpu: 7910m, memory: 59627Mi, pods: '58'}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: default}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
      - name: main
        image: app
        resources:
          requests: {cpu: 150m, memory: 200Mi}
      tolerations:
      - {operator: Exists}
      priorityClassName: system-node-critical
