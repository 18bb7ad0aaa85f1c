"""backstay beside LiteLLM and Portkey. See docs/testing.md."""
