image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: stepwell
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# One leads and the others stand by. 0 installs everything and runs nothing.
replicaCount: 2

serviceAccount:
  # Where the cloud identity goes: eks.amazonaws.com/role-arn or iam.gke.io/gcp-service-account.
  annotations: {}

# Decide and log, but change nothing.
dryRun: false

hold:
  # Keep each new node for the pods planned on it. Stepwell then adds a toleration to those pods.
  enabled: true

# The SQS queue that receives EC2's interruption warnings.
interruptionQueue: ""

# Annotate pods so that a shrinking Deployment empties the least wanted nodes first.
podDeletionCost: false

surge:
  # For pods annotated stepwell.dev/surge, have a successor Ready before the eviction. Stepwell then
  # takes the label pod-template-hash off those pods for a while, and watches Deployments.
  enabled: false

flowSchema:
  # Give the Lease's requests the API server's queue for leader election, so that other service
  # accounts' load cannot delay a renewal.
  enabled: false

# Sized for 1,000 nodes on AWS. Add 150Mi for GCP's client.
resources:
  requests:
    cpu: 200m
    memory: 300Mi
  limits:
    memory: 1Gi

# Extra variables, as in a container's `env`.
env: []

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}

# These two need the Prometheus Operator. `labels` are the ones that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
