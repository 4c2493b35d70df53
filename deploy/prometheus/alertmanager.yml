route:
  receiver: ticket
  group_by: [cell, alertname]
  repeat_interval: 12h
  routes:
    - matchers: [severity = critical]
      receiver: page
      repeat_interval: 1h

# Nothing is sent until you give these a pagerduty_configs, email_configs, webhook_configs or such.
receivers:
  - name: page
  - name: ticket

# One cause, one page.
inhibit_rules:
  - source_matchers: [alertname =~ "SchedulerLedgerDown|SchedulerBrokerDown"]
    target_matchers:
      - alertname =~ "SchedulerNoWorker|SchedulerRequestStuck|SchedulerOutboxStuck|SchedulerProcessCutOff"
    equal: [cell]
  # Redis is often the broker too.
  - source_matchers: [alertname = SchedulerLedgerDown]
    target_matchers: [alertname = SchedulerBrokerDown]
    equal: [cell]
  - source_matchers: [alertname = SchedulerNoWorker]
    target_matchers: [alertname = SchedulerRequestStuck]
    equal: [cell]
