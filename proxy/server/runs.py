"""The base URL `/s/{id}`, which makes one run of all that comes through it."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn
from urllib.parse import unquote

from aiohttp import web
from yarl import URL

from proxy.core.bounded import Bounded
from proxy.core.session import Session
from proxy.history import History, sessions
from proxy.relay.context import RequestContext
from proxy.sessions import identity
from proxy.store import Store, StoreError

_BASE = re.compile(r"/s/([^/]+)(/run)?(?=/)")
_REMEMBERED = 10_000


def without_base(path: str) -> str:
    return path[base.end() :] if (base := _BASE.match(path)) else path


class RunPaths(web.AbstractResource):
    """Finds these routes under `/s/{id}` too, and adds `run` and `unattended` to the match."""

    def __init__(self, router: web.UrlDispatcher, routes: Collection[web.AbstractRoute]) -> None:
        super().__init__()
        self._router, self._routes = router, frozenset(routes)

    @property
    def canonical(self) -> str:
        return "/s"

    async def resolve(
        self, request: web.Request
    ) -> tuple[web.UrlMappingMatchInfo | None, set[str]]:
        path = request.rel_url.raw_path
        if (base := _BASE.match(path)) and not _BASE.match(rest := path[base.end() :]):
            match = await self._router.resolve(
                request.clone(rel_url=URL.build(path=rest, encoded=True))
            )
            if match.route in self._routes:
                match.update(run=unquote(base[1]), unattended=base[2] or "")
                return match, set()
        return None, set()

    def raw_match(self, path: str) -> bool:
        return False

    def get_info(self) -> Any:
        return {"prefix": self.canonical}

    def url_for(self, **kwargs: str) -> NoReturn:
        raise NotImplementedError

    def add_prefix(self, prefix: str) -> None:
        """Mounted in another application, it would need the routes' new paths."""

    def __iter__(self) -> Iterator[web.AbstractRoute]:
        return iter(())

    def __len__(self) -> int:
        return 0


class Runs:
    """Puts the sessions that headers name under their run.

    A session keeps its first parent. So one that is known from outside the run, as a resumed
    conversation is, goes on as `NAME@RUN`: then only this run's cap and stop hold for it.
    """

    def __init__(self, store: Store, history: History | None, *, in_memory: bool) -> None:
        self._store, self._history, self._in_memory = store, history, in_memory
        self._is_inside = Bounded[tuple[str, str], bool](_REMEMBERED)

    async def join(self, context: RequestContext, name: str) -> None:
        client, named_parent = context.turn.client, context.parent
        context.run = run = identity.named_run(name, client)
        context.unattended = bool(context.http.match_info["unattended"])
        transcript = context.writer.transcript
        if context.unattended and transcript.keep_arguments != "none":
            transcript.keep_arguments = "all"
        if context.session is None or context.session.id == run:
            context.parent = None
            context.set_session(Session(run))
            return
        context.parent = run  # Before the first wait, so that a stop of the run finds the request.
        if named_parent and named_parent != context.session.id:
            parent = await self._id_within(context, run, name, named_parent)
            context.parent = parent if await self._is_within(run, parent) else run
        context.set_session(Session(await self._id_within(context, run, name, context.session.id)))

    async def _id_within(self, context: RequestContext, run: str, name: str, session: str) -> str:
        # The store links no id that looks inferred to a parent.
        is_inside = not identity.is_inferred(session) and await self._is_within(run, session)
        if is_inside is None and context.unattended and self._history:
            # History may know more than the store. Else the run's report would lose these requests.
            # If it does not say, `NAME@RUN` is right either way.
            query = partial(sessions.is_outside, run=run, session=session)
            is_inside = not self._in_memory and await self._history.peek(query) is False
            self._is_inside[run, session] = is_inside
        return f"{session}@{name}" if is_inside is False else session

    async def _is_within(self, run: str, session: str) -> bool | None:
        """None for a session that is not known."""
        if (key := (run, session)) not in self._is_inside:
            with suppress(StoreError):
                await self._look_up(run, session)
        return self._is_inside.get(key)

    async def _look_up(self, run: str, session: str) -> None:
        member: str | None = session
        while member and member != run:
            summary = await self._store.summary(member)
            if summary is None and member == session:
                return
            member = summary.parent if summary else None
        self._is_inside[run, session] = member == run
