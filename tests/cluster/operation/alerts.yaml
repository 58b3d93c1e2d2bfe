# Cases for promtool test rules.
rule_files: [../../../config/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'holdfast_build_info{job="holdfast", instance="a"}', values: 1+0x40}
      - {series: 'leader_election_master_status{job="holdfast", instance="a", name="holdfast"}', values: 0+0x40}
      - {series: 'leader_election_master_status{job="other", instance="b", name="other"}', values: 0+0x40}
      - {series: 'gotk_reconcile_condition{name="broken", type="Ready", status="True"}', values: 0+0x40}
      - {series: 'gotk_reconcile_condition{name="paused", type="Ready", status="True"}', values: 0+0x40}
      - {series: 'gotk_reconcile_condition{name="fine", type="Ready", status="True"}', values: 1+0x40}
      - {series: 'gotk_suspend_status{name="broken"}', values: 0+0x40}
      - {series: 'gotk_suspend_status{name="paused"}', values: 1+0x40}
      - {series: 'holdfast_held_deletions{name="held"}', values: 2+0x40}
      - {series: 'holdfast_held_deletions{name="fine"}', values: 0+0x40}
      - {series: 'holdfast_drifted_objects{name="contested"}', values: 1+0x40}
      - {series: 'rest_client_requests_total{job="holdfast", instance="a", code="503"}', values: 0+10x40}
      - {series: 'rest_client_requests_total{job="holdfast", instance="a", code="200"}', values: 0+10x40}
      - {series: 'rest_client_requests_total{job="other", instance="b", code="503"}', values: 0+10x40}
    promql_expr_test:
      - expr: count by (alertname, name, instance) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="HoldfastHasNoLeader", name="holdfast"}', value: 1}
          - {labels: '{alertname="HoldfastNotReady", name="broken"}', value: 1}
          - {labels: '{alertname="HoldfastDeletionsHeld", name="held"}', value: 1}
          - {labels: '{alertname="HoldfastDriftPersists", name="contested"}', value: 1}
          - {labels: '{alertname="HoldfastRequestsFail", instance="a"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="HoldfastAbsent"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'holdfast_build_info{job="holdfast", instance="a"}', values: 1+0x300}
      - {series: 'holdfast_pinned{name="pinned"}', values: 1+0x300}
      - {series: 'holdfast_pinned{name="fine"}', values: 0+0x300}
      - {series: 'holdfast_awaiting_approval{name="waits"}', values: 1+0x300}
      - {series: 'holdfast_stage_halted{name="halted", stage="canary"}', values: 1+0x300}
      - {series: 'holdfast_stage_halted{name="paused", stage="canary"}', values: 1+0x300}
      - {series: 'gotk_suspend_status{name="paused"}', values: 1+0x300}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 250m
        exp_samples:
          - {labels: '{alertname="HoldfastPinned", name="pinned"}', value: 1}
          - {labels: '{alertname="HoldfastAwaitingApproval", name="waits"}', value: 1}
          - {labels: '{alertname="HoldfastRolloutHalted", name="halted"}', value: 1}
