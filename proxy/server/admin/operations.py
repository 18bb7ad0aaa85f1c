"""What an admin operation is, and reading a request for one."""

import re
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from proxy.config.admin import Role
from proxy.core.admin import Page
from proxy.core.failure import ProxyError, bad_request
from proxy.history import History, HistoryError
from proxy.relay.memory import MemoryLimit, MemoryReservation
from proxy.server.admin.tokens import Operator
from proxy.server.body import read_body
from proxy.store import StoreError

T = TypeVar("T")

LONGEST_ID = 1024
NEXT = Meta(description="The `next` of the page before.")
_LONGEST_BODY = 64 * 1024


class NoParams(Struct, forbid_unknown_fields=True):
    """No parameters."""


class Paging(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: Annotated[str, NEXT, Meta(pattern=r"^([0-9]{1,20}(\.[0-9]{1,20})?)?$")] = ""

    @property
    def position(self) -> float | None:
        return float(self.cursor) if self.cursor else None


def page_of(items: list[T], paging: Paging, position: Callable[[T], float]) -> Page[T]:
    """For a list that is at hand, in rising order of `position`."""
    after = paging.position
    rest = [each for each in items if after is None or position(each) > after]
    more = len(rest) > paging.limit
    return Page(rest[: paging.limit], repr(position(rest[paging.limit - 1])) if more else None)


@dataclass(frozen=True, slots=True)
class AdminRequest(Generic[T]):
    http: web.Request
    id: str
    """The path's first variable, if it has one."""
    params: T
    """The query of a GET or a DELETE, or the body of any other request."""
    operator: Operator
    noted: dict[str, object] = field(default_factory=dict)
    """What the operation adds to its `params` on the audit trail."""


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    run: Callable[[AdminRequest[Any]], Awaitable[object]]
    """Its docstring and its return type describe the operation."""
    takes: type[Struct] = NoParams
    open_to: Role | None = None

    @property
    def role(self) -> Role:
        """The least that may call it. Unless it says otherwise, only an admin changes anything."""
        return self.open_to or (Role.VIEWER if self.method == "GET" else Role.ADMIN)

    @property
    def takes_query(self) -> bool:
        return self.method in ("GET", "DELETE")

    @property
    def streams(self) -> bool:
        return get_type_hints(self.run)["return"] is web.StreamResponse

    @property
    def pattern(self) -> str:
        """An id may hold anything, slashes included."""
        return re.sub(r"\{\w+\}", "{id:(?s:.+)}", self.path, count=1)


def required(history: History | None) -> History:
    if history is None:
        message = (
            "No history is kept: `history` is null, or `state` is memory with no history.store."
        )
        raise ProxyError(404, "history_off", message)
    return history


@contextmanager
def explaining_outages() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise ProxyError(503, "store_unavailable", str(error), retryable=True) from None
    except HistoryError as error:
        raise ProxyError(503, "history_unavailable", str(error), retryable=True) from None


async def read_request(
    operation: Operation, http: web.Request, operator: Operator
) -> AdminRequest[Any]:
    path_id = http.match_info.get("id", "")
    if len(path_id) > LONGEST_ID or path_id != path_id.encode(errors="replace").decode():
        raise bad_request(f"`id` must be UTF-8 text of at most {LONGEST_ID} characters.")
    params = await read_params(http, operation.takes, in_query=operation.takes_query)
    return AdminRequest(http, path_id, params, operator)


async def read_params(http: web.Request, takes: type[T], *, in_query: bool = False) -> T:
    try:
        if in_query:
            # A pattern's `$` would take a lone line break for an empty value, so it is one.
            query = {name: value for name, value in http.query.items() if value not in ("", "\n")}
            return msgspec.convert(query, takes, strict=False)
        body = (await _body(http)).removeprefix(BOM_UTF8).strip()
        return msgspec.json.decode(body or b"{}", type=takes)
    except (ValueError, RecursionError) as error:
        where = "query" if in_query else "body"
        raise bad_request(f"The {where} is not valid: {str(error).replace('$.', '')}.") from None


async def _body(http: web.Request) -> bytes:
    try:
        return await read_body(http, _LONGEST_BODY, MemoryReservation(MemoryLimit(_LONGEST_BODY)))
    except ProxyError as error:
        if error.status == 413:
            error.message = f"The body is larger than {_LONGEST_BODY} bytes."
        raise
