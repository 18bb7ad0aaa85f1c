"""Holding tool calls: the gate in an answer, the review of each call, and those that wait."""
