"""Finishing a broken text answer at another target, in the same stream. Pure."""
