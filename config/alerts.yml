# Prometheus alert rules. They hold for one process or for replicas that share a store.
# Put the address at which your team reads this repository before each runbook_url.

groups:
  - name: backstay
    rules:
      - alert: BackstayRouteDown
        # Each replica judges for itself, as its console and `backstay status` show.
        expr: min by (route) (backstay_route_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Route {{ $labels.route }} is down.
          runbook_url: docs/monitoring.md#backstayroutedown

      - alert: BackstayHighFailureRate
        # The `and` keeps one failure on a quiet night from paging anyone.
        expr: |
          sum by (route) (increase(backstay_requests_total{outcome=~"failed|interrupted"}[5m]))
            / sum by (route) (increase(backstay_requests_total{outcome=~"ok|failed|interrupted"}[5m]))
            > 0.05
          and sum by (route) (increase(backstay_requests_total{outcome=~"failed|interrupted"}[5m])) >= 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests on {{ $labels.route }} fail."
          runbook_url: docs/monitoring.md#backstayhighfailurerate

      - alert: BackstayHighRescueRate
        expr: |
          sum by (route) (increase(backstay_rescues_total[5m]))
            / sum by (route) (increase(backstay_requests_total{outcome!="rejected"}[5m]))
            > 0.2
          and sum by (route) (increase(backstay_rescues_total[5m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests on {{ $labels.route }} need a rescue."
          runbook_url: docs/monitoring.md#backstayhighrescuerate

      - alert: BackstayPinWave
        expr: sum by (route) (increase(backstay_pins_total[10m])) >= 10
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} sessions on {{ $labels.route }} were pinned in 10 minutes.'
          runbook_url: docs/monitoring.md#backstaypinwave

      - alert: BackstaySlowFirstToken
        expr: |
          histogram_quantile(0.95,
            sum by (route, target, le) (rate(backstay_time_to_first_token_seconds_bucket[5m]))
          ) > 30
          and sum by (route, target) (increase(backstay_time_to_first_token_seconds_count[5m])) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: First tokens from {{ $labels.target }} on {{ $labels.route }} are slow.
          runbook_url: docs/monitoring.md#backstayslowfirsttoken

      - alert: BackstayApprovalsWaiting
        # Calls have waited throughout, and nobody has decided one: a busy queue is no fault.
        expr: |
          sum(min_over_time(backstay_approvals_pending[2m])) > 0
          unless sum(increase(backstay_approvals_total{decision=~"once|session|always|deny"}[2m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Tool calls have waited two minutes for approval, and nobody is deciding.
          runbook_url: docs/monitoring.md#backstayapprovalswaiting

      - alert: BackstayBudgetNearlySpent
        # Every replica reports the shared figures, so they must not be summed.
        expr: max by (client) (backstay_budget_spent_usd) / max by (client) (backstay_budget_usd) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.client }} has spent {{ $value | humanizePercentage }} of its budget."
          runbook_url: docs/monitoring.md#backstaybudgetnearlyspent

      - alert: BackstayStoreDown
        expr: min by (instance) (backstay_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its state."
          runbook_url: docs/monitoring.md#backstaystoredown

      - alert: BackstayHistoryDown
        expr: |
          min by (instance) (backstay_history_up) == 0
          or sum by (instance) (increase(backstay_history_dropped_total[10m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write all of its history."
          runbook_url: docs/monitoring.md#backstayhistorydown

      - alert: BackstayReplicasDiffer
        # A rolling upgrade or reload makes them differ for a while.
        expr: max by (what) (backstay_replicas_differ) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas differ in {{ $labels.what }}.
          runbook_url: docs/monitoring.md#backstayreplicasdiffer
