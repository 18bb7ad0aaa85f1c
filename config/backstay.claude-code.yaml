# yaml-language-server: $schema=backstay.schema.json
# Claude Code on Anthropic, carrying on with OpenAI when Anthropic is down.
providers:
  anthropic: {}
  openai:
    api: [responses, chat]  # the first is translated to; newer models reason with tools only there

routes:
  - name: claude-code
    model: "claude-*"
    targets:
      - provider: anthropic
      - provider: openai
        model: gpt-6.3-astra
