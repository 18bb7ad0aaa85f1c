"""Swapping the config under a running server. A request stays with the one that it began under."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config import Config, ConfigError, warnings
from proxy.config.reload import applicable
from proxy.core.failure import ProxyError
from proxy.server.paths import in_callers_format
from proxy.telemetry.tasks import RunningTasks

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class Generation:
    """All that is built from one config. Every generation has the same routes."""

    config: Config
    public: list[web.RouteDef]
    admin: list[web.RouteDef]
    start: Callable[[AsyncExitStack], Awaitable[None]]
    take_over: Callable[[], None]
    """Points the parts that outlive a reload at this config. It cannot fail."""
    step_down: Callable[[], None]
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    requests: int = 0
    idle: asyncio.Event = field(default_factory=asyncio.Event)


class Generations:
    def __init__(
        self,
        config: Config,
        build: Callable[[Config], Generation],
        reread: Callable[[], Config] | None,
    ) -> None:
        self._build = build
        self._reread = reread
        self._reloading = asyncio.Lock()
        self._retiring = RunningTasks()
        self.current = build(config)

    def public_routes(self) -> Iterable[web.RouteDef]:
        def handler_at(index: int) -> Handler:
            async def handle(http: web.Request) -> web.StreamResponse:
                generation = self.current
                generation.requests += 1
                try:
                    return await generation.public[index].handler(http)
                except ProxyError as error:
                    return in_callers_format(http, error)
                finally:
                    generation.requests -= 1
                    if generation is not self.current and not generation.requests:
                        generation.idle.set()

            return handle

        return _redirected(self.current.public, handler_at)

    def admin_routes(self) -> Iterable[web.RouteDef]:
        """These use nothing that a generation closes, so they do not keep one open."""

        def handler_at(index: int) -> Handler:
            async def handle(http: web.Request) -> web.StreamResponse:
                try:
                    return await self.current.admin[index].handler(http)
                except ProxyError as error:
                    return in_callers_format(http, error)

            return handle

        return _redirected(self.current.admin, handler_at)

    async def start(self) -> None:
        await _start(self.current)

    async def close(self) -> None:
        for task in self._retiring:
            task.cancel()
        await asyncio.gather(*self._retiring, return_exceptions=True)
        await self.current.resources.aclose()

    async def reload(self) -> list[str]:
        """Returns the changed keys that need a restart. After a ConfigError nothing has changed."""
        async with self._reloading:
            try:
                new, need_restart = await self._prepare()
            except ConfigError as error:
                log.error("config.refused", error=str(error))
                raise
            old, self.current = self.current, new
            old.step_down()
            new.take_over()
            self._retiring.start(_retire(old))
        for warning in warnings(new.config):
            log.warning("config.warning", message=warning)
        log.info("config.reloaded", need_restart=need_restart)
        return need_restart

    async def _prepare(self) -> tuple[Generation, list[str]]:
        if self._reread is None:
            raise ConfigError("This process was not started from a file, so it cannot reload.")
        config, kept = applicable(await asyncio.to_thread(self._reread), self.current.config)
        try:
            await _start(new := self._build(config))
        except (OSError, ValueError) as error:
            raise ConfigError(f"The config cannot be put to use: {type(error).__name__}.") from None
        return new, kept


async def _start(generation: Generation) -> None:
    async with AsyncExitStack() as stack:
        await generation.start(stack)
        generation.resources = stack.pop_all()


async def _retire(generation: Generation) -> None:
    async with generation.resources:
        if generation.requests:
            await generation.idle.wait()


def _redirected(
    routes: list[web.RouteDef], handler_at: Callable[[int], Handler]
) -> list[web.RouteDef]:
    return [web.route(it.method, it.path, handler_at(index)) for index, it in enumerate(routes)]
