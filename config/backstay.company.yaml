# yaml-language-server: $schema=backstay.schema.json
#
# One proxy for several teams, inside a company network.
# It needs the variables below, and two files beside it: company-ca.pem and gpu.key.

listen: 0.0.0.0:8787

providers:
  azure:
    # The preset sends the key in Azure's api-key header.
    base_url: https://contoso.openai.azure.com/openai/deployments/gpt-4o
    api_key: ${AZURE_OPENAI_API_KEY}
    query: {api-version: 2024-10-21}
    proxy: &egress ${EGRESS_PROXY:-http://proxy.corp.example:3128}
    ca_file: company-ca.pem           # the egress proxy inspects TLS

  openai:
    api_key: ${OPENAI_API_KEY}
    proxy: *egress
    ca_file: company-ca.pem

  gpu:
    preset: vllm
    base_url: https://llm.corp.example
    api_key_file: gpu.key             # rotate it with no restart
    ca_file: company-ca.pem
    headers: {x-cost-center: "${COST_CENTER:-platform}"}

routes:
  - name: assistant
    model: gpt-4o
    targets:
      - provider: azure
      - provider: openai

  - name: internal
    model: "qwen*"
    targets:
      - provider: gpu

# Every request needs one of these keys. They are never sent on to a provider.
clients:
  support:
    key: ${SUPPORT_KEY}
    routes: [assistant]
  research:                           # no routes: it may use them all
    key_sha256: ${RESEARCH_KEY_SHA256}  # from: backstay keygen

allowed_origins: [https://chat.corp.example]

state: /var/lib/backstay/backstay.db

timeouts:
  drain_delay: 5s                     # lets the load balancer notice a shutdown
