rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: The first failure for capacity warns, for ten minutes, and pages nobody
    interval: 1m
    input_series:
      - series: scheduler_placement_failures_total{cell="a", reason="no_capacity"}
        values: 0x20 1x20
      - series: scheduler_placements_total{cell="a", result="selected"}
        values: 0x40
    alert_rule_test:
      - {alertname: SchedulerPlacementFailed, eval_time: 20m, exp_alerts: []}
      - alertname: SchedulerPlacementFailed
        eval_time: 21m
        exp_alerts:
          - exp_labels: {cell: a, reason: no_capacity, severity: warning}
            exp_annotations:
              summary: A placement failed with no_capacity
              runbook: docs/runbook.md#schedulerplacementfailed
      - {alertname: SchedulerFailureRatioHigh, eval_time: 28m, exp_alerts: []}
      - {alertname: SchedulerPlacementFailed, eval_time: 32m, exp_alerts: []}

  - name: A failure before a worker's first scrape counts; an old worker's old failure does not
    interval: 1m
    input_series:
      - series: scheduler_placement_failures_total{cell="a", instance="new", reason="internal_error"}
        values: _x20 1x20
      - series: process_start_time_seconds{cell="a", instance="new"}
        values: _x20 1190x20
      - series: scheduler_placement_failures_total{cell="a", instance="old", reason="hosts_unavailable"}
        values: _x20 7x20
      - series: process_start_time_seconds{cell="a", instance="old"}
        values: _x20 0x20
    alert_rule_test:
      - alertname: SchedulerPlacementFailed
        eval_time: 21m
        exp_alerts:
          - exp_labels: {cell: a, reason: internal_error, severity: warning}
            exp_annotations:
              summary: A placement failed with internal_error
              runbook: docs/runbook.md#schedulerplacementfailed
      - {alertname: SchedulerPlacementFailed, eval_time: 31m, exp_alerts: []}

  - name: A tenant's own failures alert nobody, however many
    interval: 1m
    input_series:
      - series: scheduler_placement_failures_total{cell="a", reason="invalid_request"}
        values: 0+100x30
      - series: scheduler_placement_failures_total{cell="a", reason="never_fits"}
        values: 0+100x30
      - series: scheduler_placement_failures_total{cell="a", reason="quota_exceeded"}
        values: 0+100x30
      - series: scheduler_placement_failures_total{cell="a", reason="group_rule"}
        values: 0+100x30
      - series: scheduler_placement_failures_total{cell="a", reason="search_exhausted"}
        values: 0+100x30
      - series: scheduler_placement_failures_total{cell="a", reason="cancelled"}
        values: 0+100x30
      - series: scheduler_placement_failures_total{cell="a", reason="attempts_exhausted"}
        values: 0+100x30
      - series: scheduler_placements_total{cell="a", result="failed"}
        values: 0+700x30
      - series: scheduler_placements_total{cell="a", result="selected"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: SchedulerPlacementFailed, eval_time: 30m, exp_alerts: []}
      - {alertname: SchedulerFailureRatioHigh, eval_time: 30m, exp_alerts: []}

  - name: A high ratio pages, even under a flood of a tenant's failures; a low one does not
    interval: 1m
    input_series:
      - series: scheduler_placement_failures_total{cell="a", reason="hosts_unavailable"}
        values: 0+5x30
      - series: scheduler_placement_failures_total{cell="a", reason="never_fits"}
        values: 0+900x30
      - series: scheduler_placements_total{cell="a", result="failed"}
        values: 0+905x30
      - series: scheduler_placements_total{cell="a", result="selected"}
        values: 0+5x30
      - series: scheduler_placement_failures_total{cell="b", reason="no_capacity"}
        values: 0+5x30
      - series: scheduler_placements_total{cell="b", result="selected"}
        values: 0+25x30
    alert_rule_test:
      - {alertname: SchedulerFailureRatioHigh, eval_time: 5m, exp_alerts: []}
      - alertname: SchedulerFailureRatioHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: 50% of sound requests fail
              runbook: docs/runbook.md#schedulerfailureratiohigh

  - name: A request that no worker takes pages once, though two conductors report it
    interval: 1m
    input_series:
      - series: scheduler_oldest_queued_seconds{cell="a", instance="c1"}
        values: 40x10 100+60x10
      - series: scheduler_oldest_queued_seconds{cell="a", instance="c2"}
        values: 40x10 100+60x10
    alert_rule_test:
      - {alertname: SchedulerRequestStuck, eval_time: 10m, exp_alerts: []}
      - alertname: SchedulerRequestStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: A request has waited 3m 40s for a worker
              runbook: docs/runbook.md#schedulerrequeststuck

  - name: A wait that a tenant chose pages nobody
    interval: 1m
    input_series:
      - series: scheduler_oldest_pending_seconds{cell="a"}
        values: 0+60x60
      - series: scheduler_oldest_queued_seconds{cell="a"}
        values: 0x60
    alert_rule_test:
      - {alertname: SchedulerRequestStuck, eval_time: 1h, exp_alerts: []}

  - name: An event that stays in the outbox pages
    interval: 1m
    input_series:
      - series: scheduler_oldest_unpublished_seconds{cell="a", instance="c1"}
        values: 70x10 130+60x10
      - series: scheduler_oldest_unpublished_seconds{cell="a", instance="c2"}
        values: 70x10 130+60x10
    alert_rule_test:
      - {alertname: SchedulerOutboxStuck, eval_time: 10m, exp_alerts: []}
      - alertname: SchedulerOutboxStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: An event has been unpublished for 4m 10s
              runbook: docs/runbook.md#scheduleroutboxstuck
