"""backstay beside LiteLLM, Portkey and vllm-router. See docs/testing.md."""
