rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: Falling back warns, but not while an adapter starts
    interval: 1m
    input_series:
      - series: scheduler_nova_fallbacks_total{cell="a", cause="catching_up"}
        values: 0 5x20
      - series: scheduler_nova_fallbacks_total{cell="a", cause="away"}
        values: 0x10 1x10
    alert_rule_test:
      - {alertname: SchedulerNovaFallingBack, eval_time: 5m, exp_alerts: []}
      - alertname: SchedulerNovaFallingBack
        eval_time: 12m
        exp_alerts:
          - exp_labels: {cell: a, cause: away, severity: warning}
            exp_annotations:
              summary: Nova chose hosts without us (away)
              runbook: docs/runbook.md#schedulernovafallingback

  - name: An adapter whose passes stop warns
    interval: 1m
    input_series:
      - series: scheduler_nova_followed_timestamp_seconds{cell="a", instance="n1"}
        values: 0+60x20 1200x20
    alert_rule_test:
      - {alertname: SchedulerNovaNotFollowed, eval_time: 30m, exp_alerts: []}
      - alertname: SchedulerNovaNotFollowed
        eval_time: 38m
        exp_alerts:
          - exp_labels: {cell: a, instance: n1, severity: warning}
            exp_annotations:
              summary: n1 is not keeping the ledger equal to Placement
              runbook: docs/runbook.md#schedulernovanotfollowed
