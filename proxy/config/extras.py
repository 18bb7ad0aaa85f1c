"""The optional libraries, which a config may ask for."""

from contextlib import suppress
from importlib.util import find_spec

_LIBRARIES = {
    "aws": ("botocore",),
    "azure": ("azure.identity",),
    "google": ("google.auth",),
    "notify": ("apprise",),
    "oidc": ("authlib", "joserfc"),
    "postgres": ("psycopg",),
    "redis": ("redis",),
}


def require_extra(extra: str) -> None:
    with suppress(ImportError):
        if all(map(find_spec, _LIBRARIES[extra])):
            return
    raise ValueError(f"needs the `{extra}` extra; run: pip install 'backstay[{extra}]'")
