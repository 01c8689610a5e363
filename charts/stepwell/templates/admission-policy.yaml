{{- if or .Values.hold.enabled .Values.podDeletionCost (.Values.surge).enabled }}
{{- $annotations := list "stepwell.dev/pod-template-hash" }}
{{- if .Values.podDeletionCost }}
{{- $annotations = concat $annotations (list "controller.kubernetes.io/pod-deletion-cost" "stepwell.dev/deletion-cost") }}
{{- end }}
# The right to patch a pod is the right to change its image. This cuts it down to what is used.
# Each rule lists what may differ, so a field that Kubernetes makes mutable later stays closed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stepwell
  labels:
    {{- include "stepwell.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: by-stepwell
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:stepwell"
  variables:
    - name: tolerations
      expression: object.spec.?tolerations.orValue([])
    - name: oldTolerations
      expression: oldObject.spec.?tolerations.orValue([])
    {{- range $name, $side := dict "hash" "object" "oldHash" "oldObject" }}
    # The label, and the annotation that holds its value while a pod surges.
    - name: {{ $name }}
      expression: >-
        [{{ $side }}.metadata.?labels[?"pod-template-hash"],
         {{ $side }}.metadata.?annotations[?"stepwell.dev/pod-template-hash"]]
    {{- end }}
  validations:
    {{- range list
      (list "spec" "dyn(%s.spec)" (list "tolerations"))
      (list "metadata" "dyn(%s.metadata)" (list "annotations" "generation" "labels" "managedFields" "resourceVersion"))
      (list "labels" "%s.metadata.?labels.orValue({})" (list "pod-template-hash"))
      (list "annotations" "%s.metadata.?annotations.orValue({})" $annotations)
    }}
    {{- $new := printf (index . 1) "object" }}
    {{- $old := printf (index . 1) "oldObject" }}
    - message: Stepwell may not make this change to a pod's {{ first . }}
      reason: Forbidden
      expression: >-
        [{{ $new }}, {{ $old }}].all(side, side.all(key,
          key in {{ toJson (last .) }} || {{ $new }}[?key] == {{ $old }}[?key]))
    {{- end }}
    - message: Stepwell may only move a surging pod's pod-template-hash to its annotation, and back
      reason: Forbidden
      expression: >-
        variables.hash == variables.oldHash ||
        variables.hash == [variables.oldHash[1], variables.oldHash[0]] && (
          !variables.oldHash[0].hasValue()
          {{- if (.Values.surge).enabled }} || (
            !variables.oldHash[1].hasValue() &&
            oldObject.metadata.?annotations[?"stepwell.dev/surge"].orValue("").lowerAscii() == "true")
          {{- end }})
    - message: Stepwell may not make this change to a pod's tolerations
      reason: Forbidden
      expression: >-
        variables.oldTolerations.all(t, t in variables.tolerations) &&
        variables.tolerations.all(t, t in variables.oldTolerations
        {{- if .Values.hold.enabled }} || (
          t.?key.orValue("") == "stepwell.dev/hold" &&
          t.?operator.orValue("") == "Equal" &&
          t.?effect.orValue("") == "NoSchedule")
        {{- end }})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stepwell
  labels:
    {{- include "stepwell.labels" . | nindent 4 }}
spec:
  policyName: stepwell
  validationActions: [Deny]
{{- end }}
