"""Anthropic's beta features, of which each cloud takes some and refuses the rest."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ON_CLOUDS = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}
"""Those that have another name there."""

_ON_BOTH = _names("""
    claude-code-20250219 compact-2026-01-12 computer-use-2025-01-24 computer-use-2025-11-24
    context-1m-2025-08-07 context-management-2025-06-27 dangerous-tool-use-2026-09-03
    effort-2025-11-24 interleaved-thinking-2025-05-14 per-turn-control-2026-07-01
    thinking-binding-controls-2026-08-01 thinking-display-updates-2026-08-18
    thinking-token-count-2026-05-13 tool-search-tool-2025-10-19
""")
BEDROCK = _ON_BOTH | _names("""
    fine-grained-tool-streaming-2025-05-14 mid-conversation-output-config-2026-07-01
    mid-conversation-tool-changes-2026-07-01
""")
VERTEX = _ON_BOTH | _names("compact-2026-09-04 web-search-2025-03-05")
_ON_NEITHER = _names("""
    advisor-tool-2026-03-01 code-execution-2025-08-25 fast-mode-2026-02-01 files-api-2025-04-14
    mcp-client-2025-04-04 mcp-client-2025-11-20 oauth-2025-04-20 prompt-caching-scope-2026-01-05
    skills-2025-10-02 web-fetch-2025-09-10
""")
KNOWN = BEDROCK | VERTEX | _ON_NEITHER
