# For `promtool test rules`. Each case has two replicas, x and y.

rule_files: [../../config/alerts.yml]

tests:
  - name: all is quiet through the ordinary troubles of a healthy fleet
    interval: 1m
    input_series:
      # A fallback covers for a target that is down.
      - {series: 'backstay_target_up{instance="x", route="r", target="a"}', values: 0x30}
      - {series: 'backstay_route_up{instance="x", route="r"}', values: 1x30}
      - {series: 'backstay_requests_total{instance="x", route="r", outcome="ok"}', values: 0+100x30}
      - {series: 'backstay_requests_total{instance="y", route="r", outcome="failed"}', values: 0+2x30}
      - {series: 'backstay_requests_total{instance="y", route="r", outcome="cancelled"}', values: 0+50x30}
      - {series: 'backstay_rescues_total{instance="y", route="r"}', values: 0+10x30}
      - {series: 'backstay_pins_total{instance="y", route="r"}', values: 0+0.5x30}
      # Too few requests to judge by.
      - {series: 'backstay_requests_total{instance="x", route="rare", outcome="failed"}', values: 0+0.5x30}
      - {series: 'backstay_rescues_total{instance="x", route="rare"}', values: 0+0.5x30}
      - {series: 'backstay_time_to_first_token_seconds_bucket{instance="x", route="r", target="a", le="2"}', values: 0+99x30}
      - {series: 'backstay_time_to_first_token_seconds_bucket{instance="x", route="r", target="a", le="60"}', values: 0+100x30}
      - {series: 'backstay_time_to_first_token_seconds_bucket{instance="x", route="r", target="a", le="+Inf"}', values: 0+100x30}
      - {series: 'backstay_time_to_first_token_seconds_count{instance="x", route="r", target="a"}', values: 0+100x30}
      # There is always a queue, but someone is working through it.
      - {series: 'backstay_approvals_pending{instance="x"}', values: 2x30}
      - {series: 'backstay_approvals_total{instance="y", decision="once"}', values: 0+1x30}
      - {series: 'backstay_budget_usd{instance="x", client="c"}', values: 100x30}
      - {series: 'backstay_budget_spent_usd{instance="x", client="c"}', values: 60x30}
      - {series: 'backstay_budget_spent_usd{instance="y", client="c"}', values: 60x30}
      - {series: 'backstay_store_up{instance="x"}', values: 1x30}
      - {series: 'backstay_history_up{instance="x"}', values: 1x30}
      - {series: 'backstay_history_dropped_total{instance="x"}', values: 7x30}
      # A rolling upgrade that takes ten minutes.
      - {series: 'backstay_replicas_differ{instance="x", what="version"}', values: 0x9 1x10 0x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}

  - name: every alert fires in a bad half hour
    interval: 1m
    input_series:
      - {series: 'backstay_route_up{instance="x", route="r"}', values: 0x30}
      - {series: 'backstay_route_up{instance="y", route="r"}', values: 1x30}
      - {series: 'backstay_replicas_differ{instance="x", what="config"}', values: 1x30}
      - {series: 'backstay_replicas_differ{instance="y", what="config"}', values: 1x30}
      - {series: 'backstay_replicas_differ{instance="y", what="version"}', values: 0x30}
      - {series: 'backstay_requests_total{instance="x", route="r", outcome="failed"}', values: 0+5x30}
      - {series: 'backstay_requests_total{instance="x", route="r", outcome="interrupted"}', values: 0+5x30}
      - {series: 'backstay_requests_total{instance="y", route="r", outcome="ok"}', values: 0+90x30}
      - {series: 'backstay_rescues_total{instance="x", route="r"}', values: 0+15x30}
      - {series: 'backstay_rescues_total{instance="y", route="r"}', values: 0+15x30}
      - {series: 'backstay_pins_total{instance="x", route="r"}', values: 0+0.75x30}
      - {series: 'backstay_pins_total{instance="y", route="r"}', values: 0+0.75x30}
      - {series: 'backstay_time_to_first_token_seconds_bucket{instance="y", route="r", target="b", le="30"}', values: 0+60x30}
      - {series: 'backstay_time_to_first_token_seconds_bucket{instance="y", route="r", target="b", le="60"}', values: 0+90x30}
      - {series: 'backstay_time_to_first_token_seconds_bucket{instance="y", route="r", target="b", le="+Inf"}', values: 0+90x30}
      - {series: 'backstay_time_to_first_token_seconds_count{instance="y", route="r", target="b"}', values: 0+90x30}
      - {series: 'backstay_approvals_pending{instance="x"}', values: 1x30}
      - {series: 'backstay_approvals_total{instance="x", decision="timeout"}', values: 0+1x30}
      - {series: 'backstay_budget_usd{instance="x", client="c"}', values: 100x30}
      - {series: 'backstay_budget_spent_usd{instance="x", client="c"}', values: 95x30}
      - {series: 'backstay_budget_spent_usd{instance="y", client="c"}', values: 95x30}
      - {series: 'backstay_store_up{instance="x"}', values: 0x30}
      - {series: 'backstay_store_up{instance="y"}', values: 1x30}
      - {series: 'backstay_history_up{instance="x"}', values: 0x30}
      - {series: 'backstay_history_dropped_total{instance="y"}', values: 0+1x30}
    alert_rule_test:
      - alertname: BackstayRouteDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, route: r}
            exp_annotations:
              summary: Route r is down.
              runbook_url: docs/monitoring.md#backstayroutedown
      - alertname: BackstayHighFailureRate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, route: r}
            exp_annotations:
              summary: 10% of requests on r fail.
              runbook_url: docs/monitoring.md#backstayhighfailurerate
      - alertname: BackstayHighRescueRate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, route: r}
            exp_annotations:
              summary: 30% of requests on r need a rescue.
              runbook_url: docs/monitoring.md#backstayhighrescuerate
      - alertname: BackstayPinWave
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, route: r}
            exp_annotations:
              summary: 15 sessions on r were pinned in 10 minutes.
              runbook_url: docs/monitoring.md#backstaypinwave
      - alertname: BackstaySlowFirstToken
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, route: r, target: b}
            exp_annotations:
              summary: First tokens from b on r are slow.
              runbook_url: docs/monitoring.md#backstayslowfirsttoken
      - alertname: BackstayApprovalsWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Tool calls have waited two minutes for approval, and nobody is deciding.
              runbook_url: docs/monitoring.md#backstayapprovalswaiting
      - alertname: BackstayBudgetNearlySpent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, client: c}
            exp_annotations:
              summary: c has spent 95% of its budget.
              runbook_url: docs/monitoring.md#backstaybudgetnearlyspent
      - alertname: BackstayStoreDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: x}
            exp_annotations:
              summary: x cannot write its state.
              runbook_url: docs/monitoring.md#backstaystoredown
      - alertname: BackstayHistoryDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: x}
            exp_annotations:
              summary: x cannot write all of its history.
              runbook_url: docs/monitoring.md#backstayhistorydown
          - exp_labels: {severity: warning, instance: y}
            exp_annotations:
              summary: y cannot write all of its history.
              runbook_url: docs/monitoring.md#backstayhistorydown
      - alertname: BackstayReplicasDiffer
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, what: config}
            exp_annotations:
              summary: Replicas differ in config.
              runbook_url: docs/monitoring.md#backstayreplicasdiffer
