"""The patterns that routes match model names with."""

import fnmatch
import re
from functools import lru_cache


def is_glob(pattern: str) -> bool:
    """Whether the pattern stands for more than one name."""
    return re.search(r"[*?]|\[.+\]", pattern) is not None


@lru_cache(maxsize=4096)
def compile_globs(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """One expression for all the patterns, to be used with `fullmatch`."""
    # Each also matches itself, since names such as `claude-opus-4[1m]` hold brackets.
    return re.compile("|".join(f"{fnmatch.translate(p)}|{re.escape(p)}" for p in patterns))
