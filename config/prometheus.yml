# Scrapes a backstay on this machine. See docs/metrics.md.

global:
  scrape_interval: 5s  # keep timeInterval in grafana/provisioning/datasources the same

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: backstay
    static_configs:
      - targets: ["127.0.0.1:8787"]
