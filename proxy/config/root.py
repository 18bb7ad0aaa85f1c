"""The whole config, and the rules that span its blocks."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from proxy.config.address import Address, Listen
from proxy.config.admin import Admin
from proxy.config.approvals import Approvals
from proxy.config.clients import Client, ClientName, ClientSettings
from proxy.config.errors import Problem, refuse, shown, suggest
from proxy.config.fields import BlankIsEmpty, Name, NotEmpty, OneOrMany, Section
from proxy.config.globs import is_glob
from proxy.config.history import History, PostgresUrl
from proxy.config.hooks import Hook
from proxy.config.keys import digest_of
from proxy.config.naming import resolved
from proxy.config.notify import Notify
from proxy.config.prices import VENDORS, Tariff, listed_tariff
from proxy.config.providers import CLOUD_KEYS, Provider
from proxy.config.routes import PLACEHOLDER, Route, Target, repeated_names
from proxy.config.state import RedisUrl, default_state, parse_state
from proxy.config.tuning import Breaker, Limits, Retry, Sessions, Sticky, Timeouts
from proxy.config.units import Duration
from proxy.config.urls import link_base, web_origin
from proxy.config.workers import NEEDS_REDIS, Workers
from proxy.providers.presets import PRESETS


def _with_presets(providers: object) -> object:
    """A provider that is named after a preset has that preset, unless it says otherwise."""
    if not isinstance(providers, Mapping):
        return providers
    return {name: _with_preset(str(name).lower(), block) for name, block in providers.items()}


def _with_preset(name: str, block: object) -> object:
    if name not in PRESETS or not isinstance(block, Mapping | None):
        return block
    if block and name in ("google", "bedrock", "vertex") and _is_compatible(block):
        return block
    return {"preset": name, **(block or {})}


def _is_compatible(block: Mapping[str, object]) -> bool:
    """Whether it is an address in OpenAI's or Anthropic's style, which no cloud's preset is for."""
    api, url = str(block.get("api")).lower(), str(block.get("base_url")).lower()
    if block.keys() & CLOUD_KEYS or re.search("gemini|converse", api):
        return False
    path = r"/(openai|openapi|chat|responses|messages)(/|$)|(/anthropic|(?<!googleapis\.com)/v1)/?$"
    return bool(re.search("chat|responses", api) or re.search(path, url.partition("?")[0]))


_ProviderBlock = Annotated[Provider, BlankIsEmpty]
_State = Annotated[
    Path | RedisUrl | Literal["memory"],
    PlainValidator(parse_state),
    WithJsonSchema({"type": ["string", "null"]}),
]
_Origins = Annotated[tuple[Annotated[str, AfterValidator(web_origin)], ...], OneOrMany]


class Config(Section):
    """The configuration of backstay."""

    listen: Listen = Address()
    """HOST:PORT to serve on. Default: 127.0.0.1:8787."""
    workers: Workers = 1
    """How many processes serve that port, or `auto` for one a core. They need Redis as `state`."""
    providers: Annotated[dict[Name, _ProviderBlock], BeforeValidator(_with_presets), NotEmpty]
    """The servers that answer, by name."""
    routes: Annotated[tuple[Route, ...], NotEmpty]
    """Which targets serve which model names. The first match wins."""
    sticky: Sticky = Sticky()
    retry: Retry = Retry()
    timeouts: Timeouts = Timeouts()
    heartbeat: Duration = 10.0
    """How long a stream may be silent before the client is sent a keep-alive."""
    breaker: Breaker | None = Breaker()
    """null turns it off."""
    limits: Limits = Limits()
    sessions: Sessions = Sessions()
    state: _State = Field(default_factory=default_state)
    """A SQLite file's path, a Redis URL, or `memory`. Default: backstay.db in the state folder."""
    history: History | None = History()
    """null keeps none."""
    admin: Annotated[Admin, BlankIsEmpty] = Admin()
    allow_anonymous: bool = False
    """Serve beyond loopback with no client keys."""
    allowed_origins: _Origins = ()
    """The web origins whose pages may call the proxy."""
    clients: Annotated[dict[ClientName, Client], BlankIsEmpty] = Field(default_factory=dict)
    """The callers, by name. With any listed, every request needs a client key."""
    require_keys: bool = False
    """Every request needs a client key, even with no `clients`: for keys made at run time."""
    approvals: Approvals | None = None
    """Absent: no tool call is ever held."""
    hooks: Annotated[tuple[Hook, ...], BeforeValidator(lambda value: value or ())] = ()
    """Python hooks and webhooks."""
    notify: Annotated[tuple[Notify, ...], BeforeValidator(lambda value: value or ())] = ()
    """Where people are told of events."""
    public_url: Annotated[str, AfterValidator(link_base)] | None = None
    """The address at which people reach the proxy, for the links in messages and for sign-on."""

    @property
    def history_store(self) -> Path | PostgresUrl | None:
        """None if no history is kept."""
        if self.history and self.history.store:
            return self.history.store
        if self.history is None or self.state == "memory":
            return None
        beside = self.state if isinstance(self.state, Path) else default_state()
        return beside.with_name(f"{beside.name.removesuffix('.db')}.history.db")

    @property
    def requires_keys(self) -> bool:
        return self.require_keys or bool(self.clients)

    @property
    def holds_calls(self) -> bool:
        loop = self.sessions.loop
        return self.approvals is not None or (loop is not None and loop.action == "ask")

    def route_for(self, model: str) -> Route | None:
        """The first route that takes the model."""
        for route in self.routes:
            if route.matches(model):
                return route
        return None

    def resolve(self, model: str) -> Route | None:
        """The same, with each target as it is for that model. It is worth caching."""
        route = self.route_for(model)
        return route and resolved(route, self.providers, model)

    def timeouts_for(self, target: Target) -> Timeouts:
        """The target's timeouts over the top-level ones; `model_fields_set` covers both."""
        if (own := target.timeouts) is None:
            return self.timeouts
        return self.timeouts.model_copy(
            update={key: getattr(own, key) for key in own.model_fields_set}
        )

    def tariff(self, target: Target, asked_for: str) -> Tariff | None:
        """For a resolved target."""
        if target.price:
            return target.price.cost
        provider, base = self.providers[target.provider], target.base_model or asked_for
        tariff = listed_tariff(provider.preset, provider.name_for(base) or base)
        return tariff or listed_tariff(provider.preset, base)

    def unpriced(self, route: Route) -> list[Target]:
        """The targets that a budget could not count."""
        return [
            target
            for target in route.targets
            if not all(self._is_priced(route, target, pattern) for pattern in route.model)
        ]

    def problems(self) -> Iterator[Problem]:
        """With the rules that span blocks."""
        return chain(
            repeated_names("routes", (route.name for route in self.routes)),
            self._client_problems(),
            self._price_problems(self.clients),
            self._access_problems(),
            self._hook_problems(),
            self._hedge_problems(),
            self._history_problems(),
            self._worker_problems(),
        )

    def problems_with(self, name: str, client: ClientSettings) -> Iterator[Problem]:
        """Of a client that is made at run time."""
        return chain(self._unknown_routes(name, client), self._price_problems({name: client}))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        refuse(self.problems())
        return self

    def _hedge_problems(self) -> Iterator[Problem]:
        for index, route in enumerate(self.routes):
            if route.hedge_after is None:
                continue
            where = ("routes", index, "hedge_after")
            early = route.targets if route.has_pools else route.targets[:-1]
            if len(route.targets) == 1:
                yield Problem(where, "can never fire with one target; add another, or remove it")
            elif all(self.timeouts_for(each).first_token <= route.hedge_after for each in early):
                yield Problem(where, "can never fire, as timeouts.first_token ends first; lower it")

    def _history_problems(self) -> Iterator[Problem]:
        if self.history_store == self.state:
            yield Problem(("history", "store"), "is the state's file; name another")

    def _worker_problems(self) -> Iterator[Problem]:
        if self.workers != 1 and not isinstance(self.state, RedisUrl):
            yield Problem(("workers",), NEEDS_REDIS)

    def _hook_problems(self) -> Iterator[Problem]:
        for index, hook in enumerate(self.hooks):
            if self.approvals is None and hasattr(hook.implementation, "review_tool_call"):
                yield Problem(
                    ("hooks", index, "python"),
                    "has review_tool_call, which is never called without approvals; "
                    "add `approvals: {}`",
                )

    def _client_problems(self) -> Iterator[Problem]:
        tokens = {digest_of(it.token.get_secret_value()) for it in self.admin.all_tokens.values()}
        owners: dict[bytes, str] = {}
        for name, client in self.clients.items():
            if (owner := owners.setdefault(client.digest, name)) != name:
                yield Problem(
                    ("clients", name), f"has the same key as {shown(owner)}; give each its own"
                )
            if client.digest in tokens:
                yield Problem(("clients", name), "has the admin token as its key; give it its own")
            yield from self._unknown_routes(name, client)

    def _unknown_routes(self, name: str, client: ClientSettings) -> Iterator[Problem]:
        routes = [route.name for route in self.routes]
        for index, route in enumerate(client.routes or ()):
            if route not in routes:
                yield Problem(
                    ("clients", name, "routes", index),
                    f"no route is named {shown(route)}; {suggest(route, routes)}",
                )

    def _price_problems(self, clients: Mapping[str, ClientSettings]) -> Iterator[Problem]:
        for route in self.routes:
            if (budget := next(self._budgets_on(route, clients), None)) is None:
                continue
            for target in self.unpriced(route):
                yield Problem(
                    budget,
                    f"target {target.name} of route {route.name} has no known price; give it "
                    "`price: {input: DOLLARS, output: DOLLARS}`, per million tokens, or "
                    "`price: {request: DOLLARS}`",
                )

    def _budgets_on(
        self, route: Route, clients: Mapping[str, ClientSettings]
    ) -> Iterator[tuple[str, ...]]:
        for name, client in clients.items():
            if route.name in (client.routes or [route.name]):
                keys = ("budget", "session_budget")
                yield from (("clients", name, key) for key in keys if getattr(client, key))
        if self.sessions.budget:
            yield "sessions", "budget"

    def _is_priced(self, route: Route, target: Target, pattern: str) -> bool:
        varies = PLACEHOLDER.search(target.base_model or target.model or "{model}")
        if is_glob(pattern) and varies and not target.price:
            return self.providers[target.provider].preset in VENDORS
        named = resolved(route, self.providers, pattern).targets[route.targets.index(target)]
        return self.tariff(named, pattern) is not None

    def _access_problems(self) -> Iterator[Problem]:
        if isinstance(self.state, RedisUrl) and not self.admin.all_tokens:
            yield Problem(
                ("state",), "is shared, but each replica would make its own token; set admin.token"
            )
        if self.admin.listen and self.admin.listen.port == self.listen.port != 0:
            yield Problem(("admin", "listen"), "has the port of listen; choose another")
        if not self.allow_anonymous:
            if not self.requires_keys and not self.listen.is_loopback:
                yield Problem(
                    ("listen",),
                    "is beyond loopback, so anyone who can reach it could spend your keys; "
                    "add clients to the config, or `allow_anonymous: true`",
                )
        elif self.require_keys:
            yield Problem(("allow_anonymous",), "is the opposite of require_keys; keep one of them")
        elif self.clients:
            yield Problem(
                ("allow_anonymous",),
                "has no effect with clients, where every request needs a key; remove one of them",
            )
        else:
            for route in filter(self._mixes_credentials, self.routes):
                yield Problem(
                    ("allow_anonymous",),
                    f"route {route.name} mixes forward_auth with your own keys, which a "
                    "stranger could spend by falling back; use clients, or split the route",
                )

    def _mixes_credentials(self, route: Route) -> bool:
        providers = [self.providers[target.provider] for target in route.targets]
        return any(provider.forward_auth for provider in providers) and any(
            provider.has_own_credential and not provider.forward_auth for provider in providers
        )
