"""Metrics and logs, both fed by one stream of events."""
