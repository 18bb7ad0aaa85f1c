# yaml-language-server: $schema=backstay.schema.json
#
# Claude from Anthropic, and from OpenRouter when Anthropic fails.
# The keys come from ANTHROPIC_API_KEY and OPENROUTER_API_KEY.

providers:
  anthropic:
  openrouter:

routes:
  - model: "claude-*"
    targets:
      - provider: anthropic
      - provider: openrouter
