"""Carrying a request to a target of any format, and its answer back. Pure and format-neutral."""
