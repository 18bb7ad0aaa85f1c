"""The tags that a caller puts on a request, to find it by and to charge it to."""

import re

from proxy.core.failure import bad_request

HEADER = "x-backstay-tags"

_MOST = 10
_NAME = re.compile(r"[\w./:-]{1,64}", re.ASCII)
_LONGEST_VALUE = 128


def tags_in(header: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in header.split(",") if each.strip()]
    if len(pairs) > _MOST:
        raise bad_request(f"`{HEADER}` has more than {_MOST} tags.")
    tags = {name.strip(): value.strip() for name, _, value in pairs}
    for name, value in tags.items():
        if not (_NAME.fullmatch(name) and 0 < len(value) <= _LONGEST_VALUE and value.isprintable()):
            raise bad_request(
                f"`{HEADER}` must be as in team=search,env=prod. A name is up to 64 letters, "
                f"digits or any of _./:- and a value is up to {_LONGEST_VALUE} characters of UTF-8."
            )
    return dict(sorted(tags.items()))
