"""A request for a target of its own format, but of another vendor or model.

Its settings are changed in place. If more than those would be refused or ignored, the request
has to be written anew, as if it came in another format.
"""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import cache

import re2

from proxy.config import Target
from proxy.core.prompt import EFFORTS
from proxy.core.request import Request
from proxy.formats import FORMATS, json
from proxy.formats.base import Json, members
from proxy.formats.conversion.adapter import EFFORT, LIMIT, SAMPLING, nearest_effort
from proxy.formats.conversion.editing import missing, with_fields, with_params
from proxy.providers.profiles import Profile

_IMAGES = ("image", "image_url", "input_image")
_DOCUMENTS = ("document", "document_url", "file", "input_file")
_SMALLEST_THINKING_BUDGET = 1024


def suits(request: Request, profile: Profile) -> bool:
    """Whether the target takes all that is not a mere setting."""
    lacks = profile.lacks + _IMAGES * (not profile.images) + _DOCUMENTS * (not profile.documents)
    wire = FORMATS[request.endpoint.api]
    output = "" if profile.json_schemas else wire.output_field
    return not (
        _misses_tools(request, profile)
        or members(json.nested_field(request.fields, output)).get("type") == "json_schema"
        or (profile.stops == 0 and json.field(request.fields, "stop"))
        or (lacks and _finder(lacks)(request.body))
        or wire.unsuited(request, profile)
    )


def tuned(request: Request, profile: Profile, dropped: set[str]) -> Request:
    """The very same request if the target takes its settings."""
    if not _samples(request, profile):
        request = _without_sampling(request, dropped)
    api, fields = request.endpoint.api, request.fields
    limits = FORMATS[api].output_limits
    changes: Json = dict.fromkeys(profile.refuses & fields.keys())
    dropped.update(changes.keys() - limits)

    if (asked := _effort(request)) in EFFORTS and (
        effort := nearest_effort(asked, profile.efforts)
    ) != asked:
        dropped.add(EFFORT)
        changes |= _with_effort(request, effort)
    if profile.max_output_tokens and (lowered := _capped(request, profile.max_output_tokens)):
        dropped.add(LIMIT)
        changes |= lowered
    if _thinking(request) in profile.refused_thinking:
        dropped.add("thinking")
        changes |= {"thinking": None, **FORMATS[api].without_thinking(request)}
    for name in profile.refuses.intersection(limits, fields):
        limit = changes[name] or json.field(fields, name)
        changes = {profile.output_limit: limit, **changes, name: None}
    return with_fields(request, changes) if changes else request


def without(request: Request, unwanted: tuple[str, ...]) -> Request:
    """Less a route's `drop_fields`."""
    wire = FORMATS[request.endpoint.api]
    names = {wire.spelling(name.removeprefix(f"{wire.name}.")) for name in unwanted}
    found = [name for name in request.fields if wire.spelling(name) in names]
    return with_fields(request, dict.fromkeys(found)) if found else request


def with_defaults(request: Request, target: Target) -> Request:
    if not (target.default_params and request.endpoint.generates):
        return request
    wire = FORMATS[request.endpoint.api]
    defaults = wire.respelled(target.default_params)
    request = _respelled(request, defaults)
    own = {name: json.field(request.fields, name) for name in defaults}
    changes = missing(own, defaults, wire.settings_field)
    return with_fields(request, changes) if changes else request


def for_target(request: Request, target: Target) -> Request:
    """The client's own request, unless the target's settings change something."""
    changes: dict[str, object] = {}
    extra = request.endpoint.extra  # Its body may leave the model to a default.
    if target.model and (target.model != request.model or extra):
        if request.endpoint.names_model:
            request = replace(request, model=target.model)
        else:
            changes["model"] = target.model
    if request.endpoint.generates or extra:
        wire = FORMATS[request.endpoint.api]
        if params := target.params and wire.respelled(target.params):
            request = _respelled(request, params)
        if target.max_output_tokens:
            changes |= _capped(request, target.max_output_tokens)
        if params:
            name = wire.settings_field
            settings = {name: changes.get(name) or json.field(request.fields, name)}
            changes |= with_params(settings, params, name) if name in params else params
    return with_fields(request, changes, json.object_in_pieces) if changes else request


def _respelled(request: Request, names: Container[str]) -> Request:
    """Or else a target's setting and the client's would both be sent, under two names."""
    wire = FORMATS[request.endpoint.api]
    own = {it: json.loads(raw) for it, raw in request.fields.items() if wire.spelling(it) in names}
    usual = wire.respelled(own)
    changes = {name: usual.get(name) for name in own | usual if own.get(name) != usual.get(name)}
    return with_fields(request, changes) if changes else request


def _capped(request: Request, cap: int) -> dict[str, object]:
    changes: dict[str, object] = {}
    for name in FORMATS[request.endpoint.api].output_limits:
        asked = json.nested_field(request.fields, name)
        if isinstance(asked, int | float) and asked > cap:
            changes |= json.nested_change(request.fields, name, cap)

    # A thinking budget must stay below the limit, or the cap would turn the request into a 400.
    thinking = members(json.field(request.fields, "thinking"))
    budget = thinking.get("budget_tokens")
    if changes and isinstance(budget, int) and budget >= cap:
        smaller = max(cap // 2, _SMALLEST_THINKING_BUDGET)
        changes["thinking"] = {**thinking, "budget_tokens": smaller} if smaller < cap else None
    return changes


def _samples(request: Request, profile: Profile) -> bool:
    return profile.sampling or (profile.samples_at_none and _effort(request) in (None, "none"))


def _without_sampling(request: Request, dropped: set[str]) -> Request:
    wire = FORMATS[request.endpoint.api]
    changes: Json = dict.fromkeys(request.fields.keys() & SAMPLING)
    dropped.update(changes)
    names = {wire.spelling(name): name for name in SAMPLING}
    for holder in request.fields:
        if wire.settings_field and wire.spelling(holder) == wire.settings_field:
            settings = members(json.field(request.fields, holder))
            if found := [it for it in settings if wire.spelling(it) in names]:
                dropped.update(names[wire.spelling(it)] for it in found)
                changes[holder] = {name: it for name, it in settings.items() if name not in found}
    return with_fields(request, changes) if changes else request


def _misses_tools(request: Request, profile: Profile) -> bool:
    if len(request.fields.get("tools", b"")) < len(b"[{...}]"):
        return False
    if not profile.tools:
        return True
    choice = json.field(request.fields, "tool_choice")
    mode = members(choice).get("type") or choice or "auto"
    if mode == "none" and not profile.heeds_none:
        return True
    if mode not in ("auto", "none"):
        thinks = _thinking(request) != "disabled"
        if not profile.forced_calls or (profile.thinking_switch and thinks):
            return True
        if mode not in ("required", "any") and not profile.named_calls:
            return True
    if only := profile.effort_with_tools:
        return (_effort(request) or ("medium" if profile.thinks else only)) != only
    return False


def _thinking(request: Request) -> object:
    return members(json.field(request.fields, "thinking")).get("type")


def _effort(request: Request) -> object:
    return json.nested_field(request.fields, FORMATS[request.endpoint.api].effort_field)


def _with_effort(request: Request, effort: str | None) -> Json:
    holder, _, inner = FORMATS[request.endpoint.api].effort_field.partition(".")
    if not inner:
        return {holder: effort}
    settings = members(json.field(request.fields, holder)) | {inner: effort}
    if effort is None:
        del settings[inner]
        settings.pop("summary", None)
    return {holder: settings or None}


@cache
def _finder(kinds: tuple[str, ...]) -> Callable[[bytes], object]:
    """Needs no parsing, since inside a string the quotes would be escaped."""
    pattern = rf'"(?:type|role)"\s*:\s*"(?:{"|".join(kinds)})"'
    search: Callable[[bytes], object] = re2.compile(pattern.encode()).search
    return search
