"""Sending each target a tiny request, to learn before an outage whether it would answer."""

import asyncio
import re
import time
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from multidict import CIMultiDict, CIMultiDictProxy

from proxy.config import Config, Route, Target, is_glob
from proxy.config.naming import resolved
from proxy.config.routes import PLACEHOLDER
from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.request import Caller, Request
from proxy.formats import FORMATS, endpoints, json, requests
from proxy.formats.base import count
from proxy.formats.replies import read_whole
from proxy.formats.streams import StreamReader
from proxy.providers.errors import ADVICE
from proxy.translation.passing import for_target
from proxy.transport.auth import SignIns
from proxy.transport.call import BrokenCallError, UpstreamCall
from proxy.transport.provider import Upstream, Upstreams
from proxy.transport.response import Response

_NOBODY = Caller(CIMultiDictProxy(CIMultiDict()), {}, {})
_ON_A_CLOUD = ("claude-haiku-4-5", "claude-sonnet-4-5", "claude-opus-4-5", "gemini-2.5-flash")
"""Guesses for a provider that has no list of its models."""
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
    async with Upstreams(config, SignIns(time.time)) as upstreams:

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
        asked, known = await self._model()
        route = resolved(self._route, self._config.providers, asked)
        self._target = route.targets[self._route.targets.index(self._target)]
        if objection := self._target.objection:
            return Verdict.FAILED if known else Verdict.SKIPPED, objection
        model, began, failure = self._target.model or asked, time.perf_counter(), None
        for request in _requests(self._format(route), model):
            failure = await self._send(request)
            if failure is None:
                answered = f"{model} answered in {time.perf_counter() - began:.2f} s"
                return Verdict.OK, answered + await self._context_warning(model)
            if failure.kind is not FailureKind.REQUEST:
                break
        if failure is None:
            return Verdict.SKIPPED, "no probe is known for its format"
        if not known and self._may_be_the_guess(failure):
            return Verdict.SKIPPED, f"it is reachable, but refused {model}: {failure.message}"
        return Verdict.FAILED, f"{failure.kind}: {failure.message}{self._advice(failure)}"

    def _may_be_the_guess(self, failure: Failure) -> bool:
        """A cloud's guesses are real models, so one that it lacks is worth a failure."""
        lacks_model = failure.kind is FailureKind.ACCOUNT and failure.status in (400, 404)
        is_cloud = self._upstream.settings.cloud is not None
        return failure.kind is FailureKind.REQUEST or (lacks_model and not is_cloud)

    def _advice(self, failure: Failure) -> str:
        said = f"{failure.code} {failure.message}".lower()
        known = ADVICE.get(self._upstream.settings.preset or "", {})
        fitting = (f" {advice}" for wording, advice in known.items() if re.search(wording, said))
        return "" if "cannot sign in" in said else next(fitting, "")

    async def _context_warning(self, model: str) -> str:
        if self._upstream.settings.preset != "ollama":
            return ""
        loaded = await self._upstream.loaded_models(_NOBODY, self._timeouts.connect)
        names = model, f"{model}:latest"
        length = count(
            next((it for it in loaded if it.get("name") in names), {}).get("context_length")
        )
        if length and length >= _AGENTS_CONTEXT:
            return ""
        size = f"is {length:,} tokens" if length else "may be only 4,096 tokens"
        return (
            f"; its context {size}, and Ollama cuts a longer prompt. "
            f"For an agent, start it with OLLAMA_CONTEXT_LENGTH={_AGENTS_CONTEXT}"
        )

    def _format(self, route: Route) -> str:
        """One that the route's clients can be expected to use."""
        own, primary = self._target.formats, route.targets[0].formats
        return next((api for api in own if api in primary), own[0])

    async def _model(self) -> tuple[str, bool]:
        """A model to ask for, and whether the config names it. Else it is only a guess."""
        route, own = self._route, self._target.model
        if named := next((pattern for pattern in route.model if not is_glob(pattern)), None):
            return named, True
        guess = route.model[0].replace("*", "probe")
        if own and not PLACEHOLDER.search(own):
            return guess, True
        listed = await self._upstream.model_names(_NOBODY, self._timeouts.connect)
        if self._upstream.settings.cloud:
            listed += _ON_A_CLOUD
        return next(filter(route.matches, listed), guess), False

    async def _send(self, request: Request) -> Failure | None:
        request = for_target(request, self._target)
        call = UpstreamCall(self._upstream, self._target, self._timeouts.connect)
        timeout = "first_token", self._timeouts.first_token
        try:
            return await call.run(request, _NOBODY, timeout, partial(self._read, request))
        except BrokenCallError as error:
            late = Failure(FailureKind.TIMEOUT, "no answer within timeouts.first_token")
            return late if call.watchdog.expired else error.failure

    async def _read(self, request: Request, response: Response) -> ProviderError | None:
        if not request.stream:
            body = bytearray()
            while chunk := await response.read():
                body += chunk
            events = read_whole(request.endpoint, bytes(body))
            return next((each for each in events if isinstance(each, ProviderError)), None)
        reader = StreamReader(
            request,
            event_limit=self._config.limits.event,
            trust_end_marker=self._upstream.settings.trust_end_marker,
        )
        while not (reader.over or reader.finished):
            reader.feed(await response.read())
        return reader.error()


def _requests(api: str, model: str) -> list[Request]:
    """Each is tried if the one before is refused."""
    endpoint = FORMATS[api].endpoint
    if "embed" in model.lower():
        endpoint = next(each for each in endpoints() if each.embeds)
    return [requests.parse(endpoint, json.dumps(it), (), model, True) for it in endpoint.probes]
