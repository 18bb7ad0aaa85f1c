"""The proxy as a whole: its state, its targets and its events."""

import asyncio
import fnmatch
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from proxy.approvals.pending import PendingApprovals
from proxy.core.admin import Page, Status, TargetReport
from proxy.core.failure import bad_request
from proxy.core.hooks import EVENT_TYPES
from proxy.deadlines import Deadline
from proxy.formats import sse
from proxy.hooks.feed import Subscription
from proxy.relay.writer import STREAM_HEADERS
from proxy.routing.judgement import verdict
from proxy.server.active import ActiveRequests
from proxy.server.admin.operations import AdminRequest, NoParams, Operation, Paging, page_of
from proxy.server.fleet import Fleet
from proxy.server.outlook import Outlook
from proxy.store import Store

_KEEP_ALIVE_SECONDS = 15.0
_STALL_SECONDS = 60.0


class EventFilter(Struct, forbid_unknown_fields=True):
    types: Annotated[str, Meta(description="Globs, with commas between them.")] = "*"

    def chosen(self) -> set[str]:
        matches = [fnmatch.filter(EVENT_TYPES, glob) for glob in self.types.split(",")]
        if not all(matches):
            raise bad_request(f"Each of `types` must match one of: {', '.join(EVENT_TYPES)}.")
        return set().union(*matches)


@dataclass(frozen=True, slots=True)
class OverviewApi:
    store: Store
    active_requests: ActiveRequests
    approvals: PendingApprovals
    outlook: Outlook
    fleet: Fleet
    _readers: set[asyncio.Transport | None] = field(default_factory=set)

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/status", self.status),
            Operation("GET", "/admin/targets", self.targets, Paging),
            Operation("GET", "/admin/events", self.events, EventFilter),
        ]

    async def status(self, _: AdminRequest[NoParams]) -> Status:
        """The proxy at a glance."""
        pins, clients = await self.store.pin_counts(), await self.store.stopped_clients()
        replicas = await self.fleet.replicas()
        (now, window), ready = await self.outlook.look(), self.active_requests.ready
        return Status(
            version("backstay"),
            ready,
            now.in_flight,
            len(await self.approvals.pending_anywhere()),
            {**pins},
            [*clients],
            now.failing_tasks,
            verdict(now.routes, now.targets, store_up=now.store_up, ready=ready, replicas=replicas),
            window.total(),
            replicas,
        )

    async def targets(self, request: AdminRequest[Paging]) -> Page[TargetReport]:
        """Each route's targets, in order, and how they have been doing."""
        now, _ = await self.outlook.look()
        return page_of(now.targets, request.params, now.targets.index)

    async def events(self, request: AdminRequest[EventFilter]) -> web.StreamResponse:
        """Events from now on. A reader that falls far behind is cut off, so no gap goes unseen."""
        types = request.params.chosen()
        response = web.StreamResponse(headers=STREAM_HEADERS)
        self._readers.add(transport := request.http.transport)
        try:
            async with self.outlook.events(types) as subscription:
                await response.prepare(request.http)
                while not subscription.overflowed:
                    event = await _next_event(subscription)
                    with Deadline(_STALL_SECONDS):
                        await response.write(event)
        except ConnectionError:
            pass
        except TimeoutError:
            if transport:
                transport.abort()
        finally:
            self._readers.discard(transport)
        return response

    def hang_up(self) -> None:
        """These streams never end by themselves, so shutting down would wait for them."""
        for transport in filter(None, self._readers):
            transport.close()


async def _next_event(subscription: Subscription) -> bytes:
    with suppress(TimeoutError):
        async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
            event = await subscription.take()
            return b"event: %b\ndata: %b\n\n" % (event.type.encode(), event.json)
    return sse.COMMENT
