"""What is allowed in a config, but is probably not what its author meant."""

import re
from collections.abc import Iterable, Iterator

from proxy.config.errors import without_keys
from proxy.config.globs import compile_globs, is_glob
from proxy.config.providers import Provider
from proxy.config.root import Config
from proxy.config.routes import Continuation, Pool
from proxy.config.state import RedisUrl
from proxy.core.approval import BY_LINK
from proxy.core.failure import FINAL_KINDS
from proxy.providers.presets import prefill_of


def warnings(config: Config) -> list[str]:
    """One line for each thing to tell the operator that does not stop start-up."""
    checks = (
        _fallbacks_in_other_formats,
        _idle_continuations,
        _idle_fallback_keys,
        _shadowed_patterns,
        _unused_providers,
        _dated_azure_versions,
        _idle_skips,
        _unshared_history,
        _doubtful_links,
    )
    return [without_keys(line) for check in checks for line in check(config)]


def _fallbacks_in_other_formats(config: Config) -> Iterator[str]:
    for route in config.routes:
        primary, *fallbacks = route.targets
        wanted = config.providers[primary.provider].api
        for target in fallbacks:
            provider = config.providers[target.provider]
            lacking = [api for api in wanted if api not in provider.api]
            where = f"route {route.name}: target {target.name}"
            if lacking and provider.forward_auth:
                yield (
                    f"{where} is skipped for {_listed(lacking)} requests: with forward_auth "
                    "nothing is translated for it, since it would get another vendor's key"
                )
            elif len(lacking) == len(wanted) and not (target.model or _renames(provider)):
                yield (
                    f"{where} speaks another format than the primary, {primary.name}, but would "
                    "be asked for the same model; give it a `model` of its own"
                )


def _renames(provider: Provider) -> bool:
    return bool(provider.models or provider.cloud)


def _idle_continuations(config: Config) -> Iterator[str]:
    for route in config.routes:
        for target in route.targets:
            where = f"route {route.name}: target {target.name}"
            provider = config.providers[target.provider]
            lacking = [api for api in provider.api if not prefill_of(provider.preset, api)]
            if route.is_whole and target.continuation is not Continuation.NONE:
                yield f"{where} has a continuation, which `delivery: whole` never needs"
            elif lacking and target.continuation is Continuation.PREFILL:
                yield (
                    f"{where} takes no prefill in {' or '.join(lacking)}, so it is passed over "
                    "there; use `continuation: prompt`"
                )


def _idle_fallback_keys(config: Config) -> Iterator[str]:
    for route in config.routes:
        where = f"route {route.name}"
        usable = [target for target in route.targets if not target.only_for]
        if route.fallback_on and len(route.targets) == 1:
            yield f"{where} has fallback_on, but no second target to go on to"
        elif usual := [kind for kind in route.fallback_on if kind not in FINAL_KINDS]:
            yield f"{where}: {_listed(usual)} failures go on to the next target without fallback_on"
        if route.hedge_after is not None and len(usable) == 1 < len(route.targets):
            yield f"{where} has hedge_after, but a target with only_for is never a hedge"
        if not route.targets[0].pin and not isinstance(route.steps[0], Pool):
            yield f"{where}: `pin: false` does nothing on the primary; put it on a fallback"


def _shadowed_patterns(config: Config) -> Iterator[str]:
    for index, route in enumerate(config.routes):
        for pattern in route.model:
            for earlier in config.routes[:index]:
                if any(_covers(wider, pattern) for wider in earlier.model):
                    yield (
                        f"route {route.name}: {pattern} never reaches it, since route "
                        f"{earlier.name} comes first and matches too; put the narrower route first"
                    )
                    break


def _covers(wider: str, pattern: str) -> bool:
    """Whether `wider` surely matches every name that `pattern` does."""
    if is_glob(pattern):
        if wider == pattern:
            return True
        # Only a `*` can stand for the other pattern's wildcards.
        if is_glob(wider.replace("*", "")):
            return False
        pattern = re.sub(r"\[.+?\]", "*", pattern)
    return compile_globs((wider,)).fullmatch(pattern) is not None


def _unused_providers(config: Config) -> Iterator[str]:
    used = {target.provider for route in config.routes for target in route.targets}
    for name in config.providers:
        if name not in used:
            yield f"provider {name}: no route uses it; add it to a route's targets, or remove it"


def _dated_azure_versions(config: Config) -> Iterator[str]:
    for name, provider in config.providers.items():
        dated = provider.query.get("api-version", "")[:4].isdigit()
        if dated and provider.url(provider.api[0], "").endswith("/openai/v1/"):
            yield (
                f"provider {name}: Azure's /openai/v1 takes no dated api-version; remove it, "
                "or set base_url to the deployment's whole endpoint"
            )


def _idle_skips(config: Config) -> Iterator[str]:
    if config.approvals and "unreadable" in config.approvals.skip:
        yield "approvals.skip: unreadable cannot be skipped, so such calls are held; remove it"


def _unshared_history(config: Config) -> Iterator[str]:
    if config.workers != 1:  # They need Redis even with no other replica, and share the file.
        return
    if isinstance(config.state, RedisUrl) and config.history and not config.history.store:
        yield (
            "history: each replica keeps its own file, and shows only its own requests; "
            "set history.store to a postgresql:// URL to share one"
        )


def _doubtful_links(config: Config) -> Iterator[str]:
    if not config.public_url:
        return
    sends_links = any("approval.requested" in each.event_types for each in config.notify)
    if not (sends_links or config.admin.oidc):
        yield "public_url is only for links, and nothing under notify gets approval.requested"
    if BY_LINK in config.admin.tokens:
        yield f"admin.tokens.{BY_LINK}: decisions made by a link have this name too; rename it"


def _listed(names: Iterable[str]) -> str:
    return " and ".join(names)
