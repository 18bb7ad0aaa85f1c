"""How the proxy knows its own inventions when a client sends them back."""

MARK = "BACKSTAY1_"
"""Is in all opaque state and every id that the proxy makes up, so that no provider is sent one.

Every request is searched for it, which is quick because capitals are rare.
"""
