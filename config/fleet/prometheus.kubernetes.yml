# For a Prometheus in the cluster, with the Secret's BACKSTAY_METRICS_TOKEN mounted as the file
# below. See docs/monitoring.md.

scrape_configs:
  - job_name: backstay
    authorization:
      credentials_file: /run/secrets/metrics-token
    dns_sd_configs:
      - {names: [backstay-pods.default.svc.cluster.local], type: A, port: 8788}  # name your namespace
