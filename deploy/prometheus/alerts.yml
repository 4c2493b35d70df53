# `critical` pages someone; `warning` can wait for working hours. docs/runbook.md has an entry for
# each. Every conductor exports the same gauges, so rules take their `max` and never their `sum`.
groups:
  - name: scheduler-placements
    rules:
      # The other reasons are the tenant's to fix. A process that fails a request before its first
      # scrape shows no increase, so a young process counts with its whole total.
      - alert: SchedulerPlacementFailed
        expr: |
          sum by (cell, reason) (
              increase(scheduler_placement_failures_total{
                reason=~"no_capacity|hosts_unavailable|internal_error"}[10m]) > 0
            or
              scheduler_placement_failures_total{
                reason=~"no_capacity|hosts_unavailable|internal_error"} > 0
              and ignoring (reason) time() - process_start_time_seconds < 600
          )
        labels: {severity: warning}
        annotations:
          summary: A placement failed with {{ $labels.reason }}
          runbook: docs/runbook.md#schedulerplacementfailed

      - record: cell:scheduler_operator_failures:increase10m
        expr: |
          sum by (cell) (increase(scheduler_placement_failures_total{
            reason=~"no_capacity|hosts_unavailable|internal_error"}[10m]))

      # A tenant's own failures are on neither side, so they can neither raise nor hide this.
      - alert: SchedulerFailureRatioHigh
        expr: |
          (cell:scheduler_operator_failures:increase10m >= 10)
          / (
            cell:scheduler_operator_failures:increase10m
            + sum by (cell) (increase(scheduler_placements_total{result="selected"}[10m]))
          ) > 0.2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of sound requests fail"
          runbook: docs/runbook.md#schedulerfailureratiohigh

      # Not scheduler_oldest_pending_seconds, which includes waits that tenants asked for.
      - alert: SchedulerRequestStuck
        expr: max by (cell) (scheduler_oldest_queued_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A request has waited {{ $value | humanizeDuration }} for a worker
          runbook: docs/runbook.md#schedulerrequeststuck

      - alert: SchedulerOutboxStuck
        expr: max by (cell) (scheduler_oldest_unpublished_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An event has been unpublished for {{ $value | humanizeDuration }}
          runbook: docs/runbook.md#scheduleroutboxstuck

  - name: scheduler-subscribers
    rules:
      # To Prometheus any fall is a reset, so a queue without one is not being read.
      - alert: SchedulerSubscriberBehind
        expr: |
          max by (cell, queue) (
            scheduler_subscriber_backlog > 1000
            or scheduler_subscriber_backlog > 0 and resets(scheduler_subscriber_backlog[5m]) == 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Events unread in the queue {{ $labels.queue }}: {{ $value }}"
          runbook: docs/runbook.md#schedulersubscriberbehind

      # A queue's series begins with its first loss, which shows no increase.
      - alert: SchedulerEventsDropped
        expr: |
          sum by (cell, queue) (
              increase(scheduler_dropped_events_total[10m]) > 0
            or
              scheduler_dropped_events_total > 0 unless scheduler_dropped_events_total offset 10m
          )
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.queue "A subscriber''s queue" }} is full, and loses events'
          runbook: docs/runbook.md#schedulereventsdropped

  - name: scheduler-processes
    rules:
      # Without a conductor most other alerts are blind.
      - alert: SchedulerNoConductor
        expr: |
          max by (cell) (up{job="conductor"}) == 0
          or group by (cell) (up{job="scheduler-worker"}) unless group by (cell) (up{job="conductor"})
          or absent(up{job=~"conductor|scheduler-worker"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No conductor can be scraped
          runbook: docs/runbook.md#schedulernoconductor

      - alert: SchedulerNoWorker
        expr: max by (cell) (scheduler_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker is alive
          runbook: docs/runbook.md#schedulernoworker

      - alert: SchedulerLedgerDown
        expr: max by (cell) (scheduler_ledger_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No conductor can write to the ledger
          runbook: docs/runbook.md#schedulerledgerdown

      - alert: SchedulerLedgerNearlyFull
        expr: max by (cell) (scheduler_ledger_memory_bytes / scheduler_ledger_memory_limit_bytes) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis uses {{ $value | humanizePercentage }} of its memory"
          runbook: docs/runbook.md#schedulerledgernearlyfull

      - alert: SchedulerBrokerDown
        expr: max by (cell) (scheduler_broker_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No conductor can reach the broker
          runbook: docs/runbook.md#schedulerbrokerdown

      - alert: SchedulerProcessCutOff
        expr: |
          up{job=~"conductor|scheduler-worker"} == 0
          or scheduler_ledger_up * scheduler_broker_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} {{ $labels.instance }} is down or cannot reach a server"
          runbook: docs/runbook.md#schedulerprocesscutoff

  - name: scheduler-fleet
    rules:
      - alert: SchedulerHostsStale
        expr: max by (cell) (scheduler_hosts{state="stale"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Hosts that have stopped reporting: {{ $value }}"
          runbook: docs/runbook.md#schedulerhostsstale

      - alert: SchedulerOperationStuck
        expr: max by (cell) (scheduler_operation_stuck_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: "A drain, evacuation or rebalance has made no progress for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#scheduleroperationstuck

      - alert: SchedulerHeadroomLow
        expr: max by (cell, owner, resource) (scheduler_fleet_free / scheduler_fleet_capacity) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Only {{ $value | humanizePercentage }} of {{ $labels.resource }} is free
            on {{ $labels.owner }}s
          runbook: docs/runbook.md#schedulerheadroomlow

      - alert: SchedulerHostLossNotAbsorbable
        expr: max by (cell) (scheduler_unabsorbable_hosts) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Hosts whose VMs would not all fit elsewhere: {{ $value }}"
          runbook: docs/runbook.md#schedulerhostlossnotabsorbable

      # Longer than the default time between audits, so that two in a row have found drift.
      - alert: SchedulerDrift
        expr: max by (cell) (scheduler_audit_drift) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Places where the audit found drift: {{ $value }}"
          runbook: docs/runbook.md#schedulerdrift

      - alert: SchedulerVmRunsTwice
        expr: max by (cell) (scheduler_audit_findings{kind="duplicate_vm"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "VMs that run on two hosts: {{ $value }}"
          runbook: docs/runbook.md#schedulervmrunstwice

  - name: scheduler-nova
    rules:
      # Not `catching_up`, which every restart may cause. The next alert tells if that lasts.
      - alert: SchedulerNovaFallingBack
        expr: |
          sum by (cell, cause) (increase(scheduler_nova_fallbacks_total{cause=~"away|error"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Nova chose hosts without us ({{ $labels.cause }})
          runbook: docs/runbook.md#schedulernovafallingback

      - alert: SchedulerNovaNotFollowed
        expr: time() - scheduler_nova_followed_timestamp_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not keeping the ledger equal to Placement"
          runbook: docs/runbook.md#schedulernovanotfollowed
