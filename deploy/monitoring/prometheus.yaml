global:
  scrape_interval: 5s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: lookback
    static_configs:
      - targets: ["lookback:9464"]
