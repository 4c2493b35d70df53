rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: A queue that is long, or unread, is named, and one that is busy is not
    interval: 1m
    input_series:
      - series: scheduler_subscriber_backlog{cell="a", instance="c1", queue="unread"}
        values: 7x15
      - series: scheduler_subscriber_backlog{cell="a", instance="c2", queue="unread"}
        values: 7x15
      - series: scheduler_subscriber_backlog{cell="a", instance="c1", queue="slow"}
        values: 9000-100x15
      - series: scheduler_subscriber_backlog{cell="a", instance="c1", queue="busy"}
        values: 5 90 20 40 3 70 8 9 60 2 30 40 1 50 6 4
      - series: scheduler_subscriber_backlog{cell="a", instance="c1", queue="idle"}
        values: 0x15
    alert_rule_test:
      - {alertname: SchedulerSubscriberBehind, eval_time: 9m, exp_alerts: []}
      - alertname: SchedulerSubscriberBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cell: a, queue: unread, severity: warning}
            exp_annotations:
              summary: "Events unread in the queue unread: 7"
              runbook: docs/runbook.md#schedulersubscriberbehind
          - exp_labels: {cell: a, queue: slow, severity: warning}
            exp_annotations:
              summary: "Events unread in the queue slow: 7500"
              runbook: docs/runbook.md#schedulersubscriberbehind

  - name: A single loss warns, with the queue's name if the broker gives it
    interval: 1m
    input_series:
      - series: scheduler_dropped_events_total{cell="a", instance="w1", queue="billing"}
        values: _x12 40x20
      - series: scheduler_dropped_events_total{cell="b", instance="w1"}
        values: 0x11 3x20
    alert_rule_test:
      - {alertname: SchedulerEventsDropped, eval_time: 11m, exp_alerts: []}
      - alertname: SchedulerEventsDropped
        eval_time: 13m
        exp_alerts:
          - exp_labels: {cell: a, queue: billing, severity: warning}
            exp_annotations:
              summary: billing is full, and loses events
              runbook: docs/runbook.md#schedulereventsdropped
          - exp_labels: {cell: b, severity: warning}
            exp_annotations:
              summary: A subscriber's queue is full, and loses events
              runbook: docs/runbook.md#schedulereventsdropped
      - {alertname: SchedulerEventsDropped, eval_time: 25m, exp_alerts: []}
