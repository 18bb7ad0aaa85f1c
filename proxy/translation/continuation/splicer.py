from proxy.translation.continuation import Splicer

__all__ = ["Splicer"]
