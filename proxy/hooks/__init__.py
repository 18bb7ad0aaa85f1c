"""Operators' own code and servers: webhooks, Python hooks, and the feed of events to both."""
