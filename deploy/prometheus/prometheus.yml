# For compose.yaml, where a service's name resolves to all of its containers.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# The alerts and the dashboard rely on these two job names, and on the label `cell`.
scrape_configs:
  - job_name: conductor
    authorization:
      credentials_file: /run/secrets/viewer_token
    dns_sd_configs:
      - {names: [conductor], type: A, port: 8642}
    relabel_configs:
      - {target_label: cell, replacement: default}

  - job_name: scheduler-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 8643}
    relabel_configs:
      - {target_label: cell, replacement: default}
