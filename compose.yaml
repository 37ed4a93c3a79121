# A server on the first GPU, with Prometheus and Grafana. The ports are open to this host alone.
services:
  lookback:
    build: .
    image: lookback
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 45s  # longer than --drain-timeout
    restart: on-failure
    ports: ["127.0.0.1:50051:50051"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/lookback.json
    volumes:
      - ./deploy/monitoring/grafana-source.yaml:/etc/grafana/provisioning/datasources/lookback.yaml:ro
      - ./deploy/monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/lookback.yaml:ro
      - ./deploy/monitoring/dashboard.json:/etc/grafana/dashboards/lookback.json:ro
