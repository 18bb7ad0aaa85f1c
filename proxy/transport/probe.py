"""Sending each target a tiny request, to learn before an outage whether it would answer."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from aiohttp import ClientResponse
from multidict import CIMultiDict, CIMultiDictProxy

from proxy.config import Config, Route, Target, is_glob
from proxy.core.api import CHAT, EMBEDDINGS, MESSAGES, RESPONSES, Api, Endpoint
from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.request import Caller, Request
from proxy.formats import json, requests
from proxy.formats.base import MalformedError
from proxy.formats.replies import read_whole
from proxy.formats.streams import StreamReader
from proxy.transport import faults
from proxy.transport.call import judge, read_error
from proxy.transport.listing import model_names, ollama_context
from proxy.transport.pool import next_bytes
from proxy.transport.provider import Upstream, Upstreams

_NOBODY = Caller(CIMultiDictProxy(CIMultiDict()), {}, {})
_PROMPT = "Say OK."
_TOKENS = 16
_AGENTS_CONTEXT = 64_000
"""The least that Ollama advises for a coding agent."""


class Verdict(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class Result:
    route: str
    target: str
    verdict: Verdict
    detail: str


async def probe_all(config: Config) -> list[Result]:
    async with Upstreams(config) as upstreams:

        async def probe(route: Route, target: Target) -> Result:
            outcome = await _Probe(config, upstreams, route, target).run()
            return Result(route.name, target.name, *outcome)

        return await asyncio.gather(*(probe(r, each) for r in config.routes for each in r.targets))


class _Probe:
    def __init__(self, config: Config, upstreams: Upstreams, route: Route, target: Target) -> None:
        self._config = config
        self._route = route
        self._target = target
        self._upstream: Upstream = upstreams[target.provider]
        self._timeouts = config.timeouts_for(target)

    async def run(self) -> tuple[Verdict, str]:
        if self._upstream.settings.forward_auth:
            return Verdict.SKIPPED, "it takes each caller's own key"
        model, known = await self._model()
        began = time.perf_counter()
        for request in _requests(self._format(), model):
            failure = await self._send(request)
            if failure is None:
                answered = f"{model} answered in {time.perf_counter() - began:.2f} s"
                return Verdict.OK, answered + await self._context_warning(model)
            if failure.kind is not FailureKind.REQUEST:
                break
        assert failure is not None
        if failure.kind is FailureKind.REQUEST and not known:
            return Verdict.SKIPPED, f"it is reachable, but refused {model}: {failure.message}"
        return Verdict.FAILED, f"{failure.kind}: {failure.message}"

    async def _context_warning(self, model: str) -> str:
        if self._upstream.settings.preset != "ollama":
            return ""
        length = await ollama_context(self._upstream, model, _NOBODY, self._timeouts.connect)
        if length and length >= _AGENTS_CONTEXT:
            return ""
        size = f"is {length:,} tokens" if length else "may be only 4,096 tokens"
        return (
            f"; its context {size}, and Ollama cuts a longer prompt. "
            f"For an agent, start it with OLLAMA_CONTEXT_LENGTH={_AGENTS_CONTEXT}"
        )

    def _format(self) -> Api:
        """One that the route's clients can be expected to use."""
        own = self._upstream.settings.api
        primary = self._config.providers[self._route.targets[0].provider].api
        return next((api for api in own if api in primary), own[0])

    async def _model(self) -> tuple[str, bool]:
        """A model to ask for, and whether the config names it. Else it is only a guess."""
        literal = (pattern for pattern in self._route.model if not is_glob(pattern))
        if named := self._target.model or next(literal, None):
            return named, True
        listed = await model_names(self._upstream, _NOBODY, self._timeouts.connect)
        guess = self._route.model[0].replace("*", "probe")
        return next(filter(self._route.matches, listed), guess), False

    async def _send(self, request: Request) -> Failure | None:
        endpoint, body = request.endpoint, requests.for_target(request, self._target).body
        try:
            async with (
                asyncio.timeout(self._timeouts.first_token) as limit,
                await self._upstream.post(
                    endpoint.api, endpoint.path, body, _NOBODY, self._timeouts.connect
                ) as response,
            ):
                error = await self._read(request, response)
        except MalformedError as problem:
            return Failure(FailureKind.MALFORMED, str(problem))
        except faults.TRANSPORT_ERRORS as problem:
            if limit.expired():
                return Failure(FailureKind.TIMEOUT, "no answer within timeouts.first_token")
            return faults.describe(problem)
        return judge(self._upstream, self._target, response, error) if error else None

    async def _read(self, request: Request, response: ClientResponse) -> ProviderError | None:
        if response.status >= 300:
            return await read_error(response)
        if not request.stream:
            events = read_whole(request.endpoint, await response.read())
            return next((each for each in events if isinstance(each, ProviderError)), None)
        reader = StreamReader(
            request,
            event_limit=self._config.limits.event,
            trust_end_marker=self._upstream.settings.trust_end_marker,
        )
        while not (reader.over or reader.finished):
            reader.feed(await next_bytes(response))
        return reader.error()


def _requests(api: Api, model: str) -> Iterator[Request]:
    """Each is tried if the one before is refused. Chat servers disagree on the limit's name."""
    conversation = {"messages": [{"role": "user", "content": _PROMPT}], "stream": True}
    bodies: list[tuple[Endpoint, dict[str, object]]]
    if "embed" in model.lower():
        bodies = [(EMBEDDINGS, {"input": _PROMPT})]
    elif api is Api.RESPONSES:
        bodies = [(RESPONSES, {"input": _PROMPT, "max_output_tokens": _TOKENS, "stream": True})]
    elif api is Api.MESSAGES:
        bodies = [(MESSAGES, {**conversation, "max_tokens": _TOKENS})]
    else:
        limits = ("max_tokens", "max_completion_tokens")
        bodies = [(CHAT, {**conversation, name: _TOKENS}) for name in limits]
    for endpoint, body in bodies:
        yield requests.parse(endpoint, json.dumps({"model": model, **body}))
