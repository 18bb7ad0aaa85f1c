# Scrapes a backstay on this machine. See docs/monitoring.md.

global:
  scrape_interval: 5s  # keep timeInterval in grafana/provisioning/datasources the same

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: backstay
    authorization:
      # The demo's, which is public. It also does for a backstay with no `clients`.
      credentials: demo-metrics
      # With `clients`, use this line in its place, and keep admin.metrics_token in that file:
      # credentials_file: /etc/prometheus/backstay.token
    static_configs:
      - targets: ["127.0.0.1:8787"]
