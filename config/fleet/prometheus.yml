global:
  scrape_interval: 5s  # keep timeInterval in grafana/provisioning/datasources the same

rule_files:
  - ../alerts.yml

scrape_configs:
  - job_name: backstay
    authorization:
      credentials_file: /run/secrets/metrics-token  # BACKSTAY_METRICS_TOKEN, by compose.yaml
    static_configs:
      - targets: ["backstay-1:8788", "backstay-2:8788"]
