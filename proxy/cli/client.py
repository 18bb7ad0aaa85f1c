"""Calling the admin API of a running proxy."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import typer

from proxy.cli.config import named_config
from proxy.cli.output import fail, print_json
from proxy.core.admin import Page

if TYPE_CHECKING:
    from http.client import HTTPResponse

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8787"

UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url",
        envvar="BACKSTAY_URL",
        metavar="URL",
        help="The proxy. Default: the one last started on this machine.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the API's own answer.")]


class RefusedError(Exception):
    """The proxy answered with an error. The message is fit for the user."""


def decode(answer: object, kind: type[T]) -> T:
    """Fields that only a newer proxy knows are left out."""
    try:
        return msgspec.convert(answer, kind)
    except msgspec.ValidationError as error:
        fail(f"Cannot read the proxy's answer: {error}. Is it of another version? Try --json.")


def print_answer(
    answer: object, kind: type[T], as_text: Callable[[T], None], as_json: bool
) -> None:
    if as_json:
        print_json(answer)
    else:
        as_text(decode(answer, kind))


class AdminClient:
    def __init__(self, url: str | None) -> None:
        from proxy.config import locator

        local = locator.saved_url()
        url = url or local or DEFAULT_URL
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            self._parts = urlsplit(self.url)
            usable = self._parts.scheme in ("http", "https") and self._parts.port != 0
        except ValueError:
            usable = False
        if not usable or not self._parts.hostname:
            fail(f"{url} is not a URL; write one such as {DEFAULT_URL}.", 2)
        self._tokens = self._find_tokens(local)

    def call(self, method: str, *path: str, body: object = None, **query: object) -> object:
        """The answer's JSON, all of it. Exits with a plain message if the call fails."""
        try:
            return self.attempt(method, *path, body=body, **query)
        except RefusedError as error:
            fail(str(error))

    def attempt(self, method: str, *path: str, body: object = None, **query: object) -> object:
        """Like `call`, but raises RefusedError if the proxy says no."""
        with self._open(method, *path, body=body, **query) as response:
            try:
                return json.load(response)
            except (ValueError, OSError):
                fail(f"What answers at {self.url} is not backstay's admin API.")

    def pages(self, *path: str, after: str = "", **query: object) -> Iterator[object]:
        """The items of a list, through all its pages."""
        cursor: str | None = after
        while cursor is not None:
            page = decode(self.call("GET", *path, cursor=cursor, **query), Page[object])
            yield from page.data
            cursor = page.next

    def newest(self, limit: int, *path: str, **query: object) -> object:
        """The first items of a list, as one page."""
        items: list[object] = []
        cursor: str | None = ""
        while cursor is not None and len(items) < limit:
            size = min(limit - len(items), 1000)
            page = decode(self.call("GET", *path, cursor=cursor, limit=size, **query), Page[object])
            items, cursor = items + page.data, page.next
        return {"data": items, "next": cursor}

    def whole_list(self, *path: str, **query: object) -> object:
        """All of a list, as one page."""
        return {"data": list(self.pages(*path, after="", **query)), "next": None}

    def events(self) -> "HTTPResponse":
        """The lines of the event stream, from now on."""
        try:
            return self._open("GET", "events")
        except RefusedError as error:
            fail(str(error))

    def _open(
        self, method: str, *path: str, body: object = None, **query: object
    ) -> "HTTPResponse":
        if not all(path):
            fail("The id is empty.", 2)
        # Dots are quoted too, since `..` is a session id like any other.
        segments = (quote(each, "", errors="replace").replace(".", "%2E") for each in path)
        given = urlencode({name: value for name, value in query.items() if value is not None})
        target = f"{self._parts.path}/admin/{'/'.join(segments)}{'?' * bool(given)}{given}"
        payload = None if body is None else json.dumps(msgspec.to_builtins(body))
        for token in self._tokens:
            response = self._send(method, target, payload, token)
            if response.status != 401:
                break
        else:
            fail(f"The proxy at {self.url} refused the admin token. Set BACKSTAY_ADMIN_TOKEN.")
        if response.status != 200:
            raise RefusedError(self._message(response))
        return response

    def _send(self, method: str, target: str, body: str | None, token: str) -> "HTTPResponse":
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        connect = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        try:
            connection = connect(self._parts.hostname or "", self._parts.port, timeout=60)
            connection.request(method, target, body, {"authorization": f"Bearer {token}"})
            return connection.getresponse()
        except ConnectionRefusedError:
            fail(
                f"No proxy is running at {self.url}. Start one with `backstay serve`, or use --url."
            )
        except (OSError, HTTPException) as error:
            fail(f"Cannot reach a proxy at {self.url}: {error}.")
        except ValueError:
            fail("The URL or the admin token holds a character that HTTP cannot carry.", 2)

    def _message(self, response: "HTTPResponse") -> str:
        with suppress(ValueError, LookupError, TypeError, OSError):
            error = json.load(response)["error"]
            if error["code"] != "not_found":
                return str(error["message"])
        return f"There is no admin API at {self.url} (HTTP {response.status})."

    def _find_tokens(self, local_url: str | None) -> list[str]:
        from proxy.config import locator
        from proxy.config.address import is_loopback
        from proxy.config.load import admin_token_in

        if token := os.environ.get("BACKSTAY_ADMIN_TOKEN", "").strip():
            return [token]
        if self.url != local_url and not is_loopback(self._parts.hostname or ""):
            fail("Set BACKSTAY_ADMIN_TOKEN: this machine's own token is not sent elsewhere.")
        files = filter(None, (locator.saved_config(), named_config()))
        found = (locator.saved_token(), *map(admin_token_in, files))
        return [each for each in found if each] or [""]
