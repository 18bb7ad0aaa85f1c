from proxy.translation.continuation import continuing, is_plain_text

__all__ = ["continuing", "is_plain_text"]
