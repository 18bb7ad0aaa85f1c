"""The most that one attempt at a target may use, as far as its request tells."""

from contextlib import suppress
from typing import Any

from proxy.config import Config, Provider, Target
from proxy.core.request import Request
from proxy.core.usage import TERMS, Bill, Line, Usage
from proxy.formats import FORMATS, json
from proxy.formats.base import count, objects
from proxy.formats.json import BytesSearch
from proxy.providers.presets import profile_of
from proxy.translation import estimate

_LONGEST_ANSWER = 128_000
_USUAL_ANSWER = 8192
_FILE_BYTES_PER_TOKEN = 1000
"""About right for compressed sound, and for an image."""
_TOOL_INSTRUCTIONS = 1000
"""What a provider adds to a prompt that has tools."""
_UNSEEN = 200_000
"""Allowed for what the provider itself adds: stored history, files and its own tools' results."""
_ADDING_FIELDS = (
    "previous_response_id",
    "conversation",
    "prompt",
    "web_search_options",
    "mcp_servers",
    "plugins",
)
_REFERENCES = [
    BytesSearch(it) for it in ('file_id"', 'url":"http', 'url": "http', 'item_reference"')
]
_CLIENTS_TOOLS = (None, "function", "custom", "namespace")
_LONG_LIFETIMES = [BytesSearch(it) for it in ('1h"', '12h"')]


def terms(request: Request, target: Target) -> dict[str, str]:
    """The service tier and the like that the target is asked for."""
    named = {}
    for name in TERMS:
        is_given = name in request.fields or name in target.params
        if is_given and isinstance(value := _sent(request, target, name), str):
            named[name] = value
    return named


def pieces(request: Request, target: Target) -> int:
    """Images are sold one by one."""
    extra = request.endpoint.extra
    return _how_many(_sent(request, target, "n")) if extra and extra.makes == "image" else 1


def prompt_tokens(request: Request) -> int:
    """An estimate."""
    if not request.form_type:
        return estimate.tokens_in_body(request.body)
    text = estimate.tokens_in_body(json.join_object(request.fields))
    return text + len(request.body) // _FILE_BYTES_PER_TOKEN


class Ceiling:
    """Making one scans the body."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._prompt = prompt_tokens(request)
        # An estimate is too low for dense text, but no token is shorter than a byte.
        self._longest_prompt = int(self._prompt * estimate.BYTES_PER_TOKEN)
        if "tools" in request.fields:
            self._longest_prompt += _TOOL_INSTRUCTIONS
        if request.form_type or (not request.endpoint.extra and _is_added_to(request)):
            self._longest_prompt += _UNSEEN
        self._prompts = _prompts(request) if request.endpoint.extra else 1
        self._caches_long = any(it.is_in(request.body) for it in _LONG_LIFETIMES)

    def usd(self, config: Config, target: Target, now: float) -> float:
        if not (tariff := config.tariff(target, self._request.model)):
            return 0.0
        prompt, provider = self._longest_prompt, config.providers[target.provider]
        output = self._output(target, self._longest_answer(target, provider))
        long = {"cache_write_1h": prompt if self._caches_long else 0}
        lines = Line(Usage(prompt, output)), Line(Usage(0, output, 0, prompt), long)
        asked, times = terms(self._request, target), pieces(self._request, target)
        return max(tariff(Bill([line], asked, pieces=times), now) for line in lines)

    def tokens(self, target: Target) -> int:
        """Less wary than `usd`, since a rate that was passed recovers within a minute."""
        return self._prompt + self._output(target, _USUAL_ANSWER)

    def _longest_answer(self, target: Target, provider: Provider) -> int:
        if stated := target.profile.max_output_tokens:
            return stated
        if provider.preset != "openai":  # Elsewhere a name need not tell the model.
            return _LONGEST_ANSWER
        model = target.base_model or self._request.model
        believed = profile_of(provider.preset, provider.api[0]).for_model(model).max_output_tokens
        return max(believed or _LONGEST_ANSWER, _USUAL_ANSWER)

    def _output(self, target: Target, unlimited: int) -> int:
        request, extra = self._request, self._request.endpoint.extra
        if request.endpoint.embeds or (extra and not extra.makes):
            return 0
        # A target of another format may have its own format's limit in `params`.
        names = {name for each in FORMATS.values() for name in each.output_limits}
        limit = max(count(json.inside(target.params, name)) for name in names)
        for name in FORMATS[request.endpoint.api].output_limits:
            is_set = name in target.params or json.inside(target.params, name)
            if not is_set and (asked := count(json.nested_field(request.fields, name))):
                limit = max(limit, min(asked, target.max_output_tokens or asked))
        choices = FORMATS[request.endpoint.api].choices_fields + (("best_of",) if extra else ())
        answers = max((_how_many(_sent(request, target, it)) for it in choices), default=1)
        return (limit or unlimited) * answers * self._prompts


def _prompts(request: Request) -> int:
    """Each of a list is answered, unless the list is one prompt's tokens."""
    prompt = json.field(request.fields, "prompt")
    return max(sum(type(it) is not int for it in prompt), 1) if isinstance(prompt, list) else 1


def _how_many(sent: Any) -> int:
    """A form has its numbers as text, and may repeat them."""
    most = 1
    for each in sent if isinstance(sent, list) else [sent] if sent else ():
        with suppress(TypeError, ValueError, OverflowError):
            most = max(most, count(int(float(each))))
    return most


def _sent(request: Request, target: Target, name: str) -> Any:
    if name in target.params:
        return target.params[name]
    return json.inside(target.params, name) or json.nested_field(request.fields, name)


def _is_added_to(request: Request) -> bool:
    tools = objects(json.field(request.fields, "tools"))
    return (
        any(json.field(request.fields, name) for name in _ADDING_FIELDS)
        or any(tool.get("type") not in _CLIENTS_TOOLS for tool in tools)
        or any(it.is_in(request.body) for it in _REFERENCES)
        or FORMATS[request.endpoint.api].is_added_to(request)
    )
