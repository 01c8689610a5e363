# For `promtool test rules`, which `make alerts` runs.
rule_files: [../../charts/stepwell/files/alerts.yaml]
tests:
  - name: every alert fires on its trouble
    interval: 1m
    input_series:
      - {series: stepwell_leader, values: 0+0x130}
      - {series: stepwell_oldest_pending_pod_seconds, values: 0+60x130}
      - {series: 'stepwell_group_ready{group="a"}', values: 0+0x130}
      - {series: 'stepwell_group_backed_off{group="a"}', values: 1x130}
      - {series: 'stepwell_nodes{group="a",state="unready"}', values: 2x130}
      - {series: 'stepwell_cloud_calls_total{operation="launch",outcome="error"}', values: 0+1x130}
      - {series: 'stepwell_group_replacement_blocked{group="a"}', values: 1x130}
      - {series: 'stepwell_removed_nodes_total{group="a",reason="Unhealthy"}', values: 0+1x130}
      - {series: stepwell_pass_seconds_sum, values: 0+60x130}
      - {series: stepwell_pass_seconds_count, values: 0+2x130}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="StepwellHasNoLeader"}', value: 1}
          - {labels: '{alertname="StepwellPodsAreWaiting"}', value: 1}
          - {labels: '{alertname="StepwellGroupIsNotReady"}', value: 1}
          - {labels: '{alertname="StepwellGroupKeepsRunningShort"}', value: 1}
          - {labels: '{alertname="StepwellNodesAreUnready"}', value: 1}
          - {labels: '{alertname="StepwellCannotReplaceNodes"}', value: 1}
          - {labels: '{alertname="StepwellKeepsRepairingNodes"}', value: 1}
          - {labels: '{alertname="StepwellCloudCallsAreFailing"}', value: 1}
          - {labels: '{alertname="StepwellPassesAreSlow"}', value: 1}

  - name: none fires on a busy day with a standby and a short shortage
    interval: 1m
    input_series:
      - {series: 'stepwell_leader{pod="leader"}', values: 1x130}
      - {series: 'stepwell_group_replacement_blocked{group="a"}', values: 0x80 1x50}
      - {series: 'stepwell_removed_nodes_total{group="a",reason="Unhealthy"}', values: 0x60 2x70}
      - {series: 'stepwell_removed_nodes_total{group="a",reason="Drifted"}', values: 0+1x130}
      - {series: 'stepwell_leader{pod="standby"}', values: 0+0x130}
      - {series: stepwell_oldest_pending_pod_seconds, values: 120x130}
      - {series: 'stepwell_group_ready{group="a"}', values: 1x130}
      - {series: 'stepwell_group_backed_off{group="a"}', values: 0+0x100 1x30}
      - {series: 'stepwell_nodes{group="a",state="upcoming"}', values: 2x130}
      - {series: 'stepwell_cloud_calls_total{operation="launch",outcome="ok"}', values: 0+9x130}
      - {series: 'stepwell_cloud_calls_total{operation="launch",outcome="error"}', values: 0+1x130}
      - {series: stepwell_pass_seconds_sum, values: 0+1x130}
      - {series: stepwell_pass_seconds_count, values: 0+2x130}
    promql_expr_test:
      - {expr: *firing, eval_time: 2h, exp_samples: []}

  - name: an operator that is gone altogether has no leader
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="StepwellHasNoLeader"}', value: 1}
