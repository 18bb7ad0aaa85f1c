apiVersion: 1

providers:
  - name: backstay
    type: file
    options:
      # Set this variable to the absolute path of grafana/dashboards, or write that path here.
      path: $BACKSTAY_DASHBOARDS
