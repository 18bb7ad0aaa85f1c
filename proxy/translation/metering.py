from proxy.translation.filters import metered

__all__ = ["metered"]
