groups:
  - name: holdfast
    rules:
      - alert: HoldfastAbsent
        expr: absent(holdfast_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No holdfast is being scraped, so Git may not be applied.
      - alert: HoldfastHasNoLeader
        expr: sum by (name) (leader_election_master_status and on (job, instance) holdfast_build_info) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}. /readyz says why.
      - alert: HoldfastNotReady
        expr: gotk_reconcile_condition{type="Ready", status="True"} == 0 unless ignoring (type, status) gotk_suspend_status == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is not Ready. Its conditions say why."
      - alert: HoldfastDeletionsHeld
        expr: holdfast_held_deletions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kustomization {{ $labels.name }} holds {{ $value }} deletions. See holdfast get.
      - alert: HoldfastDriftPersists
        expr: holdfast_drifted_objects > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Kustomization {{ $labels.name }} has {{ $value }} objects unlike Git. See holdfast get.
      - alert: HoldfastPinned
        expr: holdfast_pinned == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is pinned to an earlier revision. See holdfast get."
      - alert: HoldfastRolloutHalted
        expr: holdfast_stage_halted == 1 unless on (kind, name, namespace) gotk_suspend_status == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rollout of {{ $labels.name }} is halted in the stage {{ $labels.stage }}. See holdfast get.
      - alert: HoldfastAwaitingApproval
        expr: holdfast_awaiting_approval == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: A change to {{ $labels.kind }} {{ $labels.name }} waits for holdfast approve.
      - alert: HoldfastRequestsFail
        expr: |
          sum by (job, instance) (rate(rest_client_requests_total{code=~"5..|<error>"}[5m]))
            / sum by (job, instance) (rate(rest_client_requests_total[5m])) > 0.2
          and on (job, instance) holdfast_build_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the API requests of {{ $labels.instance }} fail.
