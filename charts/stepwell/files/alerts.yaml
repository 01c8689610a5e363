groups:
  - name: stepwell
    rules:
      - alert: StepwellHasNoLeader
        expr: absent(stepwell_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No Stepwell replica leads, so no node is being bought.
          description: Look at the stepwell pods and their logs.
      - alert: StepwellPodsAreWaiting
        expr: max(stepwell_oldest_pending_pod_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited {{ $value | humanizeDuration }} for a node.
          description: "`stepwell why NAMESPACE/POD` gives each group's reason."
      - alert: StepwellGroupIsNotReady
        expr: max by (group) (stepwell_group_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodeGroup {{ $labels.group }} cannot be used.
          description: "`kubectl describe nodegroup {{ $labels.group }}` gives the cause."
      - alert: StepwellGroupKeepsRunningShort
        expr: max by (group) (avg_over_time(stepwell_group_backed_off[1h])) > 0.8
        for: 1h
        labels: {severity: info}
        annotations:
          summary: NodeGroup {{ $labels.group }} has been short of machines for an hour.
          description: Its pods go to lower groups, which may cost more. See `stepwell status`.
      - alert: StepwellNodesAreUnready
        expr: max by (group) (stepwell_nodes{state="unready"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: NodeGroup {{ $labels.group }} pays for {{ $value }} nodes that are not Ready.
          description: See `kubectl get nodes -l stepwell.dev/node-group={{ $labels.group }}`.
      - alert: StepwellCannotReplaceNodes
        expr: max by (group) (stepwell_group_replacement_blocked) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: NodeGroup {{ $labels.group }} keeps nodes that are unhealthy, too old or drifted.
          description: "`stepwell status` names them, and says what keeps each."
      - alert: StepwellKeepsRepairingNodes
        expr: sum by (group) (increase(stepwell_removed_nodes_total{reason="Unhealthy"}[6h])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: NodeGroup {{ $labels.group }} has lost more than five nodes to repair in six hours.
          description: Something makes its nodes unhealthy. Look at its image, and at its pods' limits.
      - alert: StepwellCloudCallsAreFailing
        expr: >-
          sum by (operation) (rate(stepwell_cloud_calls_total{outcome!="ok"}[10m]))
          / sum by (operation) (rate(stepwell_cloud_calls_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most {{ $labels.operation }} calls to the cloud are failing.
          description: The leader's log has the cloud's own words.
      - alert: StepwellPassesAreSlow
        expr: rate(stepwell_pass_seconds_sum[10m]) / rate(stepwell_pass_seconds_count[10m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Stepwell takes {{ $value | humanizeDuration }} to decide.
          description: Check whether its pod is short of CPU.
