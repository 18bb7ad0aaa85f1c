# yaml-language-server: $schema=backstay.schema.json
# Codex on OpenAI, carrying on with Claude when OpenAI is down.
providers:
  openai: {}
  anthropic: {}

routes:
  - name: codex
    model: "gpt-*"
    targets:
      - provider: openai
      - provider: anthropic
        model: claude-opus-5-6
        max_output_tokens: 64000  # Codex asks for no limit, and Anthropic needs one
