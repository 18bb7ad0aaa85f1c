"""The table of formats."""

from proxy.formats import FORMATS

__all__ = ["FORMATS"]
