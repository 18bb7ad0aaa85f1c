"""Holding tool calls: the gate in a stream, the judge of each call, and the desk where it waits."""
