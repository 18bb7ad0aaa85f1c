"""Serves the operator's console: static files that hold no secret, and call the admin API."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aiohttp import web

from proxy.core.failure import ProxyError
from proxy.server.admin.door import Door

_FOLDER = Path(__file__).with_name("static")
# Not `mimetypes`, which on some systems calls a script plain text.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser itself refuses to turn a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@dataclass(frozen=True, slots=True)
class _File:
    body: bytes
    type: str
    etag: str


def console_routes(door: Door) -> list[web.RouteDef]:
    files = _files()

    async def serve(http: web.Request) -> web.Response:
        door.guard(http)
        name = http.match_info.get("name", "index.html")
        if not name:
            # The page's addresses are relative, so that it works under a gateway's prefix too.
            return web.Response(status=308, headers={"location": "../console"})
        if (file := files.get(name)) is None:
            raise ProxyError(404, "not_found", "The console has no such file.")
        headers = {**_HEADERS, "etag": file.etag}
        if http.headers.get("if-none-match") == file.etag:
            return web.Response(status=304, headers=headers)
        return web.Response(
            body=file.body, content_type=file.type, charset="utf-8", headers=headers
        )

    return [web.get("/console", serve), web.get("/console/{name:.*}", serve)]


@cache
def _files() -> dict[str, _File]:
    """Read once, so that no path from a request ever reaches the disk."""
    paths = (each for each in _FOLDER.rglob("*") if each.suffix in _TYPES)
    return {path.relative_to(_FOLDER).as_posix(): _read(path) for path in paths}


def _read(path: Path) -> _File:
    body = path.read_bytes()
    return _File(body, _TYPES[path.suffix], f'"{hashlib.sha256(body).hexdigest()[:16]}"')
