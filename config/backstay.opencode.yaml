# yaml-language-server: $schema=backstay.schema.json
# opencode on DeepSeek's chat endpoint, carrying on with Claude when DeepSeek is down.
providers:
  deepseek: {}
  anthropic: {}

routes:
  - name: opencode
    model: "deepseek-*"
    targets:
      - provider: deepseek
      - provider: anthropic
        model: claude-sonnet-5-6
