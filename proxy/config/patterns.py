"""The regular expressions that a config may hold."""

from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator


@cache
def linear_pattern(pattern: str, *, any_case: bool = False) -> Any:
    """RE2 never backtracks, so no text can make a pattern slow. It searches bytes."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = not any_case
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(
            f"not a pattern ({cause}); use RE2 syntax, which has no look-around or back-references"
        ) from None


def _checked(text: str) -> str:
    linear_pattern(text)
    return text


Pattern = Annotated[str, AfterValidator(_checked)]
