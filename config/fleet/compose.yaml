# Two replicas behind nginx, with Redis, PostgreSQL, Prometheus and Grafana. See docs/fleet.md.
# Validated, but never started.

name: backstay

x-replica: &replica
  build: ../..
  restart: unless-stopped
  stop_grace_period: 920s  # drain_delay and drain, and 10 s more
  depends_on:
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}
  environment:
    REDIS_URL: redis://:${REDIS_PASSWORD:?use letters and digits}@redis:6379
    POSTGRES_URL: postgresql://backstay:${POSTGRES_PASSWORD:?use letters and digits}@postgres/backstay
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?}
    OPENAI_API_KEY: ${OPENAI_API_KEY:?}
    RESEARCH_KEY_SHA256: ${RESEARCH_KEY_SHA256:?run backstay keygen}
    BACKSTAY_ADMIN_TOKEN: ${BACKSTAY_ADMIN_TOKEN:?}
    BACKSTAY_METRICS_TOKEN: ${BACKSTAY_METRICS_TOKEN:?any long random text}
  volumes:
    - ../backstay.fleet.yaml:/etc/backstay/backstay.yaml:ro

services:
  backstay-1:
    <<: *replica
    ports: ["127.0.0.1:8788:8788"]

  backstay-2:
    <<: *replica
    ports: ["127.0.0.1:8789:8788"]

  nginx:
    image: nginx:1.28
    restart: unless-stopped
    stop_signal: SIGQUIT  # lets requests finish
    stop_grace_period: 920s  # `down` stops it before the replicas
    depends_on: [backstay-1, backstay-2]
    ports: ["127.0.0.1:8787:8787"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    volumes:
      - redis:/data

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: backstay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, backstay]
      interval: 5s
    volumes:
      - postgres:/var/lib/postgresql/data

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090", "127.0.0.1:3000:3000"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yml:/etc/alerts.yml:ro
      - prometheus:/prometheus
    secrets: [metrics-token]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    network_mode: service:prometheus  # the shipped data source looks for it on 127.0.0.1
    environment:
      BACKSTAY_DASHBOARDS: /dashboards
    volumes:
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/dashboards:ro

secrets:
  metrics-token: {environment: BACKSTAY_METRICS_TOKEN}

volumes:
  redis:
  postgres:
  prometheus:
