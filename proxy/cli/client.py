"""Calling the admin API of a running proxy."""

import json
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import typer

from proxy.cli.config import named_config
from proxy.cli.output import fail, print_json, warn
from proxy.core.admin import Page
from proxy.core.approval import Approval

if TYPE_CHECKING:
    from http.client import HTTPResponse

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8787"
NO_TOKEN, NO_API = "invalid_admin_token", "not_found"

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
LimitOption = Annotated[int, typer.Option(min=1, help="The most to show.")]


class RefusedError(Exception):
    """The proxy answered with an error, or not at all. The message is fit for the user."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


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
    def __init__(
        self, url: str | None, token: str | None = None, session: str | None = None
    ) -> None:
        """With no URL, it finds the proxy on this machine, or the one that has the session."""
        url = url or _local_url(session)
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            self._parts = urlsplit(self.url)
            usable = self._parts.scheme in ("http", "https") and self._parts.port != 0
        except ValueError:
            usable = False
        if not usable or not self._parts.hostname:
            fail(f"{url} is not a URL; write one such as {DEFAULT_URL}.", 2)
        self.tokens = [token] if token is not None else self._find_tokens()

    def is_up(self) -> bool:
        port = self._parts.port or (443 if self._parts.scheme == "https" else 80)
        with suppress(OSError), socket.create_connection((self._parts.hostname, port), 5):
            return True
        return False

    def call(self, method: str, *path: str, body: object = None, **query: object) -> object:
        """The answer's JSON, all of it. Exits with a plain message if the call fails."""
        try:
            return self.attempt(method, *path, body=body, query=query)
        except RefusedError as error:
            fail(str(error))

    def attempt(
        self,
        method: str,
        *path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, object] | None = None,
    ) -> object:
        """Like `call`, but raises RefusedError."""
        with self._open(method, path, body, headers or {}, query or {}) as response:
            try:
                return json.load(response)
            except (ValueError, OSError):
                message = f"What answers at {self.url} is not backstay's admin API."
                raise RefusedError(message) from None

    def find(self, *path: str) -> object:
        """What is known of a session, or None. Raises RefusedError."""
        try:
            return self.attempt("GET", *path)
        except RefusedError as error:
            if error.code != "session_not_found":
                raise
            return None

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

    def _open(
        self,
        method: str,
        path: Sequence[str],
        body: object,
        headers: Mapping[str, str],
        query: Mapping[str, object],
    ) -> "HTTPResponse":
        if not all(path):
            fail("The id is empty.", 2)
        # Dots are quoted too, since `..` is a session id like any other.
        segments = (quote(each, "", errors="replace").replace(".", "%2E") for each in path)
        given = urlencode({name: value for name, value in query.items() if value is not None})
        target = f"{self._parts.path}/admin/{'/'.join(segments)}{'?' * bool(given)}{given}"
        payload = None if body is None else json.dumps(msgspec.to_builtins(body))
        if not self.tokens:
            message = "Set BACKSTAY_ADMIN_TOKEN: this machine's own token is not sent elsewhere."
            raise RefusedError(message, NO_TOKEN)
        for token in self.tokens:
            signed = {**headers, "authorization": f"Bearer {token}"}
            response = self._send(method, target, payload, signed)
            if response.status != 401:
                break
        else:
            message = f"The proxy at {self.url} refused the admin token. Set BACKSTAY_ADMIN_TOKEN."
            raise RefusedError(message, NO_TOKEN)
        if response.status != 200:
            raise self._refusal(response)
        return response

    def _send(
        self, method: str, target: str, body: str | None, headers: Mapping[str, str]
    ) -> "HTTPResponse":
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        connect = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        try:
            connection = connect(self._parts.hostname or "", self._parts.port, timeout=60)
            connection.request(method, target, body, headers)
            return connection.getresponse()
        except ConnectionRefusedError:
            raise RefusedError(
                f"No proxy is running at {self.url}. Start one with `backstay serve`, or use --url."
            ) from None
        except (OSError, HTTPException) as error:
            raise RefusedError(f"Cannot reach a proxy at {self.url}: {error}.") from None
        except ValueError:
            fail("The URL, the admin token or a key holds a character that HTTP cannot carry.", 2)

    def _refusal(self, response: "HTTPResponse") -> RefusedError:
        with suppress(ValueError, LookupError, TypeError, OSError):
            error = json.load(response)["error"]
            if error["code"] != NO_API:
                return RefusedError(str(error["message"]), error["code"])
        return RefusedError(
            f"There is no admin API at {self.url} (HTTP {response.status}).", NO_API
        )

    def _find_tokens(self) -> list[str]:
        from proxy.config import locator, run_notes
        from proxy.config.address import is_loopback
        from proxy.config.load import admin_token_in

        given = os.environ.get("BACKSTAY_ADMIN_TOKEN", "").strip()
        run = next((it for it in run_notes.with_own_proxy() if it.url == self.url), None)
        if given and not run:
            return [given]
        if not (run or self.url == locator.saved_url() or is_loopback(self._parts.hostname or "")):
            return []
        files = (run.config,) if run else (locator.saved_config(), named_config())
        found = (given, locator.saved_token(), *(admin_token_in(Path(it)) for it in files if it))
        return [each for each in found if each] or [""]


def holder_of(approval: str, url: str | None) -> AdminClient:
    """A message names no proxy, and the call may wait in one that is a run's own."""
    from proxy.config import run_notes

    for run in () if url else run_notes.with_own_proxy():
        with suppress(RefusedError):
            admin = AdminClient(run.url)
            held = decode(admin.attempt("GET", "approvals", query={"limit": 1000}), Page[Approval])
            if any(each.id == approval for each in held.data):
                return admin
    return AdminClient(url)


def _local_url(session: str | None) -> str:
    """That of `backstay serve`, or else of the newest run that has a proxy of its own."""
    from proxy.config import locator, run_notes

    runs = {str(it.name): str(it.url) for it in run_notes.with_own_proxy()}
    if session and (its_own := runs.get(session.rpartition(":")[2])):
        return its_own
    served = locator.saved_url()
    if runs and served and not AdminClient(served, "").is_up():  # It was killed.
        served = None
    url = served or next(iter(runs.values()), DEFAULT_URL)
    for name, other in runs.items():
        if other != url:
            warn(f"Run {name} has another proxy. For that one: --url {other}")
    return url
