apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stepwell.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stepwell
  labels:
    {{- include "stepwell.labels" . | nindent 4 }}
rules:
  - apiGroups: [stepwell.dev]
    resources: [nodegroups]
    verbs: [get, list, watch, patch]
  - apiGroups: [stepwell.dev]
    resources: [nodebudgets]
    verbs: [list, watch]
  - apiGroups: [stepwell.dev]
    resources: [nodegroups/status, nodebudgets/status]
    verbs: [patch]
  # Labels, taints, and the slot resources in a node's capacity.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  {{- if or .Values.hold.enabled .Values.podDeletionCost (.Values.surge).enabled }}
  # Narrowed by the ValidatingAdmissionPolicy of the same name.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # To put a surged pod back, even once surges have been switched off.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  {{- end }}
  {{- if (.Values.surge).enabled }}
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  {{- end }}
  # What decides where a pod fits and whether it may move.
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumes, persistentvolumeclaims, limitranges]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  # To answer ProvisioningRequests, whose pods are described by PodTemplates.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  # The nodes that GKE is upgrading or repairing.
  - apiGroups: [nodemanagement.gke.io]
    resources: [updateinfos]
    verbs: [list, watch]
  # To notice a Cluster Autoscaler that is running on the same groups.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "stepwell.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [stepwell]
    verbs: [get, list, watch, update]
{{- range $role := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: stepwell
  {{- if eq $role "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "stepwell.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: stepwell
subjects:
  - kind: ServiceAccount
    name: stepwell
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
