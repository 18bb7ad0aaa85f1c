# yaml-language-server: $schema=backstay.schema.json
#
# One of several replicas that act as one. fleet/compose.yaml runs two. See docs/fleet.md.

listen: 0.0.0.0:8787
state: ${REDIS_URL}
history:
  store: ${POSTGRES_URL:-}              # without it, each replica keeps its own

providers:
  anthropic: {api_key: "${ANTHROPIC_API_KEY}"}
  openai: {api_key: "${OPENAI_API_KEY}"}

routes:
  - name: coding
    model: "claude-*"
    targets:
      - provider: anthropic
      - {provider: openai, model: gpt-5}

clients:
  research:
    key_sha256: ${RESEARCH_KEY_SHA256}  # from: backstay keygen
    limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrent: 50}
    budget: {usd: 200, per: month}

admin:
  listen: 0.0.0.0:8788                  # keeps /admin, /console and /metrics off the clients' port
  metrics_token: ${BACKSTAY_METRICS_TOKEN:-}  # for Prometheus
  tokens:
    ops: {token: "${BACKSTAY_ADMIN_TOKEN}", role: admin}

timeouts:
  drain_delay: 10s                      # lets the load balancer notice a shutdown
  drain: 15m                            # over unstreamed and response: a fallback's whole time
