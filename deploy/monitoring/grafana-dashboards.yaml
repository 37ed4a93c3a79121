apiVersion: 1
providers:
  - name: lookback
    type: file
    options: {path: /etc/grafana/dashboards}
