apiVersion: 1
providers:
  - name: beliefstream
    type: file
    options:
      path: /etc/grafana/dashboards
