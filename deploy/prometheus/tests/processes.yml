rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: Losing one conductor warns, and losing the last pages
    interval: 1m
    input_series:
      - series: up{cell="a", instance="c1", job="conductor"}
        values: 0x30
      - series: up{cell="a", instance="c2", job="conductor"}
        values: 1x20 0x10
    alert_rule_test:
      - {alertname: SchedulerProcessCutOff, eval_time: 9m, exp_alerts: []}
      - alertname: SchedulerProcessCutOff
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cell: a, instance: c1, job: conductor, severity: warning}
            exp_annotations:
              summary: conductor c1 is down or cannot reach a server
              runbook: docs/runbook.md#schedulerprocesscutoff
      - {alertname: SchedulerNoConductor, eval_time: 20m, exp_alerts: []}
      - alertname: SchedulerNoConductor
        eval_time: 22m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: No conductor can be scraped
              runbook: docs/runbook.md#schedulernoconductor

  - name: A cell whose conductors have left service discovery pages
    interval: 1m
    input_series:
      - series: up{cell="a", job="scheduler-worker"}
        values: 1x10
      - series: up{cell="b", job="conductor"}
        values: 1x10
    alert_rule_test:
      - alertname: SchedulerNoConductor
        eval_time: 5m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: No conductor can be scraped
              runbook: docs/runbook.md#schedulernoconductor

  - name: So does finding nothing to scrape at all
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: SchedulerNoConductor
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No conductor can be scraped
              runbook: docs/runbook.md#schedulernoconductor

  - name: Having no worker pages, but not during a restart
    interval: 1m
    input_series:
      - series: scheduler_workers{cell="a", instance="c1"}
        values: 2 0 1x5 0x5
      - series: scheduler_workers{cell="a", instance="c2"}
        values: 2 0 1x5 0x5
    alert_rule_test:
      - {alertname: SchedulerNoWorker, eval_time: 1m, exp_alerts: []}
      - {alertname: SchedulerNoWorker, eval_time: 7m, exp_alerts: []}
      - alertname: SchedulerNoWorker
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: No worker is alive
              runbook: docs/runbook.md#schedulernoworker

  - name: The ledger pages when every conductor has lost it
    interval: 1m
    input_series:
      - series: scheduler_ledger_up{cell="a", instance="c1", job="conductor"}
        values: 0x30
      - series: scheduler_ledger_up{cell="a", instance="c2", job="conductor"}
        values: 1x20 0x10
      - series: scheduler_broker_up{cell="a", instance="c1", job="conductor"}
        values: 1x30
      - series: scheduler_broker_up{cell="a", instance="c2", job="conductor"}
        values: 1x30
    alert_rule_test:
      - alertname: SchedulerProcessCutOff
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cell: a, instance: c1, job: conductor, severity: warning}
            exp_annotations:
              summary: conductor c1 is down or cannot reach a server
              runbook: docs/runbook.md#schedulerprocesscutoff
      - {alertname: SchedulerLedgerDown, eval_time: 20m, exp_alerts: []}
      - alertname: SchedulerLedgerDown
        eval_time: 22m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: No conductor can write to the ledger
              runbook: docs/runbook.md#schedulerledgerdown
      - {alertname: SchedulerBrokerDown, eval_time: 22m, exp_alerts: []}

  - name: The broker pages when every conductor has lost it
    interval: 1m
    input_series:
      - series: scheduler_broker_up{cell="a", instance="c1", job="conductor"}
        values: 0x30
      - series: scheduler_broker_up{cell="a", instance="c2", job="conductor"}
        values: 1x20 0x10
      - series: scheduler_ledger_up{cell="a", instance="c1", job="conductor"}
        values: 1x30
      - series: scheduler_ledger_up{cell="a", instance="c2", job="conductor"}
        values: 1x30
    alert_rule_test:
      - alertname: SchedulerProcessCutOff
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cell: a, instance: c1, job: conductor, severity: warning}
            exp_annotations:
              summary: conductor c1 is down or cannot reach a server
              runbook: docs/runbook.md#schedulerprocesscutoff
      - {alertname: SchedulerBrokerDown, eval_time: 20m, exp_alerts: []}
      - alertname: SchedulerBrokerDown
        eval_time: 22m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: No conductor can reach the broker
              runbook: docs/runbook.md#schedulerbrokerdown
      - {alertname: SchedulerLedgerDown, eval_time: 22m, exp_alerts: []}

  - name: Redis's memory warns before it is full
    interval: 1m
    input_series:
      - series: scheduler_ledger_memory_bytes{cell="a", instance="c1"}
        values: 790x9 850x10
      - series: scheduler_ledger_memory_limit_bytes{cell="a", instance="c1"}
        values: 1000x20
    alert_rule_test:
      - {alertname: SchedulerLedgerNearlyFull, eval_time: 12m, exp_alerts: []}
      - alertname: SchedulerLedgerNearlyFull
        eval_time: 17m
        exp_alerts:
          - exp_labels: {cell: a, severity: warning}
            exp_annotations:
              summary: Redis uses 85% of its memory
              runbook: docs/runbook.md#schedulerledgernearlyfull
