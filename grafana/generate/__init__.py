"""The source of `grafana/dashboards/backstay.json`. `make dashboard` writes that file."""
