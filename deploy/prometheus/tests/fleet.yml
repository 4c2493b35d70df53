rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: Stale hosts warn and are counted once; cordoned ones do not
    interval: 1m
    input_series:
      - series: scheduler_hosts{cell="a", instance="c1", state="stale"}
        values: 0x10 3x10
      - series: scheduler_hosts{cell="a", instance="c2", state="stale"}
        values: 0x10 3x10
      - series: scheduler_hosts{cell="a", instance="c1", state="cordoned"}
        values: 9x20
    alert_rule_test:
      - {alertname: SchedulerHostsStale, eval_time: 12m, exp_alerts: []}
      - alertname: SchedulerHostsStale
        eval_time: 17m
        exp_alerts:
          - exp_labels: {cell: a, severity: warning}
            exp_annotations:
              summary: "Hosts that have stopped reporting: 3"
              runbook: docs/runbook.md#schedulerhostsstale

  - name: Low headroom warns of the resource that is short
    interval: 1m
    input_series:
      - series: scheduler_fleet_capacity{cell="a", owner="host", resource="vcpu"}
        values: 1000x40
      - series: scheduler_fleet_free{cell="a", owner="host", resource="vcpu"}
        values: 150x20 50x20
      - series: scheduler_fleet_capacity{cell="a", owner="host", resource="gpu"}
        values: 0x40
      - series: scheduler_fleet_free{cell="a", owner="host", resource="gpu"}
        values: 0x40
    alert_rule_test:
      - {alertname: SchedulerHeadroomLow, eval_time: 30m, exp_alerts: []}
      - alertname: SchedulerHeadroomLow
        eval_time: 37m
        exp_alerts:
          - exp_labels: {cell: a, owner: host, resource: vcpu, severity: warning}
            exp_annotations:
              summary: Only 5% of vcpu is free on hosts
              runbook: docs/runbook.md#schedulerheadroomlow

  - name: A host that the rest could not stand in for warns
    interval: 1m
    input_series:
      - series: scheduler_unabsorbable_hosts{cell="a", instance="c1"}
        values: 0x40 2x40
      - series: scheduler_unabsorbable_hosts{cell="a", instance="c2"}
        values: 0x40 2x40
    alert_rule_test:
      - {alertname: SchedulerHostLossNotAbsorbable, eval_time: 1h, exp_alerts: []}
      - alertname: SchedulerHostLossNotAbsorbable
        eval_time: 72m
        exp_alerts:
          - exp_labels: {cell: a, severity: warning}
            exp_annotations:
              summary: "Hosts whose VMs would not all fit elsewhere: 2"
              runbook: docs/runbook.md#schedulerhostlossnotabsorbable

  - name: Drift warns only if the next audit finds drift too
    interval: 1m
    input_series:
      - series: scheduler_audit_drift{cell="a", instance="c1"}
        values: 1x9 0x19 4x20
      - series: scheduler_audit_drift{cell="a", instance="c2"}
        values: 1x9 0x19 4x20
    alert_rule_test:
      - {alertname: SchedulerDrift, eval_time: 9m, exp_alerts: []}
      - {alertname: SchedulerDrift, eval_time: 29m, exp_alerts: []}
      - alertname: SchedulerDrift
        eval_time: 46m
        exp_alerts:
          - exp_labels: {cell: a, severity: warning}
            exp_annotations:
              summary: "Places where the audit found drift: 4"
              runbook: docs/runbook.md#schedulerdrift

  - name: A VM on two hosts pages at once, and other findings do not
    interval: 1m
    input_series:
      - series: scheduler_audit_findings{cell="a", instance="c1", kind="duplicate_vm"}
        values: 0x4 1x5
      - series: scheduler_audit_findings{cell="a", instance="c1", kind="group"}
        values: 3x10
    alert_rule_test:
      - {alertname: SchedulerVmRunsTwice, eval_time: 4m, exp_alerts: []}
      - alertname: SchedulerVmRunsTwice
        eval_time: 6m
        exp_alerts:
          - exp_labels: {cell: a, severity: critical}
            exp_annotations:
              summary: "VMs that run on two hosts: 1"
              runbook: docs/runbook.md#schedulervmrunstwice

  - name: An operation is stuck after half an hour without progress
    interval: 1m
    input_series:
      - series: scheduler_operation_stuck_seconds{cell="a", instance="c1"}
        values: 0+60x40
    alert_rule_test:
      - {alertname: SchedulerOperationStuck, eval_time: 30m, exp_alerts: []}
      - alertname: SchedulerOperationStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {cell: a, severity: warning}
            exp_annotations:
              summary: "A drain, evacuation or rebalance has made no progress for 31m 0s"
              runbook: docs/runbook.md#scheduleroperationstuck
