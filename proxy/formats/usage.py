"""Reading what a provider says that an answer used."""

import math

from proxy.core.usage import TERMS, Bill, Line, Usage
from proxy.formats.base import Json, count, members, objects, string

# Where vendors put each count in OpenAI's formats. The first that is not zero holds.
# Not Mistral's `num_cached_tokens`: its discount is known only for `cached_tokens`.
_CACHE_READS = (
    "cached_tokens",  # OpenAI, in the prompt's details; Kimi and Together, at the top
    "prompt_cache_hit_tokens",  # DeepSeek
    "cache_read_input_tokens",  # Databricks, Perplexity and gateways to Claude
    "cached_prompt_text_tokens",  # xAI
)
_CACHE_WRITES = (
    "cache_write_tokens",  # OpenAI, OpenRouter
    "cache_creation_input_tokens",  # Alibaba, Databricks and gateways to Claude
    "cache_creation_tokens",  # LiteLLM
)
_LONG_WRITES = (
    ("cache_creation", "ephemeral_1h_input_tokens"),  # Anthropic
    ("cache_creation_token_details", "ephemeral_1h_input_tokens"),  # LiteLLM
    ("cache_write_tokens_details", "ttl_12h_tokens"),  # OpenAI
)
_FEES = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}

_MESSAGES_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_OWN_ITERATIONS = ("message", "fallback_message")


def of_any(payload: object) -> Usage | None:
    """For a payload of any format, such as an error."""
    outer = members(payload)
    body = members(outer.get("response") or outer.get("message")) or outer
    if string(outer.get("type")).startswith("message"):
        used = MessagesUsage().update(body.get("usage"))
        return used if used.total else None
    return of_response(body) or of_chat(outer)


def of_chat(payload: Json) -> Usage | None:
    """For a chunk, an unstreamed answer or a list of embeddings."""
    reported = payload.get("usage")
    if not reported and "x_groq" in payload:
        reported = members(payload["x_groq"]).get("usage")
    if not reported and (choices := payload.get("choices")) and type(choices) is list:
        reported = type(last := choices[-1]) is dict and last.get("usage")  # Kimi
    return _openai(members(reported), payload, {}) if reported else None


def of_response(response: Json) -> Usage | None:
    if not (reported := response.get("usage")):
        return None
    fees: dict[str, int] = {}
    for item in objects(response.get("output")):
        # Opening a page that a search found has no fee.
        searches = members(item.get("action")).get("type", "search") == "search"
        if searches and (fee := _FEES.get(string(item.get("type")))):
            fees[fee] = fees.get(fee, 0) + 1
    return _openai(members(reported), response, fees)


def _openai(reported: Json, reply: Json, fees: dict[str, int]) -> Usage | None:
    asked = members(reported.get("prompt_tokens_details") or reported.get("input_tokens_details"))
    said = members(
        reported.get("completion_tokens_details") or reported.get("output_tokens_details")
    )
    tokens = _split(reported, reported | asked, said)
    if not tokens.total:
        return None
    special = {}
    if asked.get("audio_tokens") or said.get("audio_tokens") or said.get("image_tokens"):
        special["input_audio"] = count(asked.get("audio_tokens"))
        special["output_audio"] = count(said.get("audio_tokens"))
        special["output_image"] = count(said.get("image_tokens"))
    if tokens.cache_write:
        special["cache_write_1h"] = _long_writes(reported | asked)
    if not (special or fees or "cost" in reported) and reply.keys().isdisjoint(TERMS):
        return tokens  # The counts are the whole bill.
    return Bill([Line(tokens, special)], _terms(reply), fees, _stated_cost(reported)).usage()


def _split(reported: Json, cache: Json, said: Json) -> Usage:
    """Into kinds that do not overlap, and that leave nothing of the reported total out."""
    prompt = _first(reported, "prompt_tokens", "input_tokens")
    output = _first(reported, "completion_tokens", "output_tokens")
    read, written = _first(cache, *_CACHE_READS), _first(cache, *_CACHE_WRITES)
    if not (total := _first(reported, "total_tokens")):
        reasoning = _first(reported | said, "reasoning_tokens")
        prompt += read + written if max(read, written) > prompt else 0
        output += reasoning if reasoning > output else 0
    elif (rest := total - prompt - output) > 0:
        reasoning = _first(reported | said, "reasoning_tokens")
        if not prompt or (rest == read + written and rest != reasoning):
            prompt += rest  # Gateways to Claude leave the cache out, and some embedders all of it.
        else:
            output += rest  # Gemini and xAI leave reasoning out.
    if read + written > prompt:  # OpenRouter counts what Gemini caches as both.
        read = min(read, prompt)
        written = prompt - read
    return Usage(prompt - read - written, output, read, written)


def _stated_cost(reported: Json) -> float | None:
    """OpenRouter's. With the customer's own key, `cost` is only its fee."""
    if "cost" not in reported:
        return None
    parts = [reported["cost"]]
    if reported.get("is_byok"):
        parts.append(members(reported.get("cost_details")).get("upstream_inference_cost"))
    known = [it for it in parts if isinstance(it, int | float) and 0 <= it < 2**53]
    return math.fsum(known) if len(known) == len(parts) else None


class MessagesUsage:
    """Each report is a running total, and may leave out what has not changed."""

    def __init__(self) -> None:
        self._known: Json = {}

    def update(self, reported: object) -> Usage:
        news = members(reported)
        has_prompt = _first(news, *_MESSAGES_PROMPT)  # Some gateways send zeros for "unchanged".
        known = self._known
        for key, value in news.items():
            if value is not None and (has_prompt or key not in _MESSAGES_PROMPT):
                known[key] = value
        lines = [answer := _line(known)]
        if steps := known.get("iterations"):
            lines = _iterations(answer, objects(steps))
        searches = count(members(known.get("server_tool_use")).get("web_search_requests"))
        fees = {"web_searches": searches} if searches else {}
        return Bill(lines, _terms(known), fees, _stated_cost(known), answer.tokens).usage()

    @property
    def output(self) -> int:
        return _first(self._known, "output_tokens")


def _iterations(answer: Line, iterations: list[Json]) -> list[Line]:
    """The top-level counts leave out compaction, advisors, and models that declined."""
    own = [_line(it) for it in iterations if it.get("type") in _OWN_ITERATIONS]
    others = [_line(it) for it in iterations if it.get("type") not in _OWN_ITERATIONS]
    whole = own and sum(line.tokens.total for line in own) >= answer.tokens.total
    return [*(own if whole else [answer]), *others]


def _line(reported: Json) -> Line:
    tokens = Usage(
        _first(reported, "input_tokens"),
        _first(reported, "output_tokens"),
        _first(reported, "cache_read_input_tokens"),
        _first(reported, "cache_creation_input_tokens"),
    )
    special = {"cache_write_1h": _long_writes(reported)} if tokens.cache_write else {}
    return Line(tokens, special, string(reported.get("model")))


def _long_writes(reported: Json) -> int:
    """OpenAI's twelve hours cost what Anthropic's one does."""
    return sum(_first(members(reported.get(place)), key) for place, key in _LONG_WRITES)


def _terms(stated: Json) -> dict[str, str]:
    return {name: it for name in TERMS if type(it := stated.get(name)) is str and it}


def _first(counts: Json, *keys: str) -> int:
    for key in keys:
        if value := counts.get(key):
            return count(int(value) if type(value) is float and value.is_integer() else value)
    return 0
