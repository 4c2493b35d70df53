apiVersion: 1
providers:
  - name: vm-scheduler
    type: file
    options:
      path: /etc/grafana/dashboards
