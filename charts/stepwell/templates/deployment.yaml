apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stepwell.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "stepwell.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stepwell.labels" . | nindent 8 }}
      annotations:
        # A cloud identity is handed out when a pod is made, so a new one needs new pods.
        checksum/service-account: {{ toJson .Values.serviceAccount | sha256sum }}
    spec:
      serviceAccountName: stepwell
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: stepwell
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --namespace
            - {{ .Release.Namespace | quote }}
            - --listen
            - ":8080"  # IPv4 and IPv6
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if not .Values.hold.enabled }}
            - --no-hold
            {{- end }}
            {{- with .Values.interruptionQueue }}
            - --interruption-queue
            - {{ quote . }}
            {{- end }}
            {{- if .Values.podDeletionCost }}
            - --pod-deletion-cost
            {{- end }}
            {{- if (.Values.surge).enabled }}
            - --surge
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        # Only Stepwell lifts a hold, so a hold must never keep Stepwell from running.
        - {key: stepwell.dev/hold, operator: Exists, effect: NoSchedule}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "stepwell.selector" . | nindent 14 }}
{{- if gt (int .Values.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stepwell.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stepwell.selector" . | nindent 6 }}
{{- end }}
---
# GKE admits a system priority class only into a namespace that has a quota for it.
# The quota covers other critical pods in the namespace too, so it must never bind.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "stepwell.metadata" . | nindent 2 }}
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
