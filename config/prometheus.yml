# Scrapes a backstay on this machine. See docs/metrics.md.

global:
  scrape_interval: 5s  # keep timeInterval in grafana/provisioning/datasources the same

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: backstay
    authorization:
      # Empty as shipped, which does until there are `clients`. Then name a file of your own,
      # outside version control, that holds admin.metrics_token.
      credentials_file: metrics.token
    static_configs:
      - targets: ["127.0.0.1:8787"]
