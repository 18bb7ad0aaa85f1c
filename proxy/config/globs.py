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


def matched_by_stars(patterns: tuple[str, ...], name: str) -> tuple[str, ...]:
    """In the first pattern that fits. An earlier star takes as little as it can."""
    pattern = next((it for it in patterns if compile_globs((it,)).fullmatch(name)), patterns[0])
    *leading, last = (fnmatch.translate(it)[:-2] for it in pattern.split("*"))
    if not leading:
        return ()
    # Atomic groups, so that the time is linear however many stars there are.
    middle = "".join(f"(?>(.*?){each})" for each in leading[1:])
    found = re.fullmatch(f"{leading[0]}{middle}(.*){last}", name)
    return found.groups() if found else ("",) * len(leading)
