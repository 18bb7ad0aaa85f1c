"""What an answer used, in the shape that OpenAI's formats share and that gateways pass on."""

import math

from proxy.core.usage import TERMS, Bill, Line, Usage
from proxy.formats.base import Json, count, members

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


def read(reported: Json, reply: Json, fees: dict[str, int]) -> Usage | None:
    asked = members(reported.get("prompt_tokens_details") or reported.get("input_tokens_details"))
    said = members(
        reported.get("completion_tokens_details") or reported.get("output_tokens_details")
    )
    tokens = _split(reported, cache := reported | asked, said)
    if not tokens.total:
        return None
    special = {}
    if asked.get("audio_tokens") or said.get("audio_tokens") or said.get("image_tokens"):
        special["input_audio"] = count(asked.get("audio_tokens"))
        special["output_audio"] = count(said.get("audio_tokens"))
        special["output_image"] = count(said.get("image_tokens"))
    if tokens.cache_write:
        special["cache_write_1h"] = long_writes(cache)
    reasoning = count(said["reasoning_tokens"]) if said.get("reasoning_tokens") else 0
    if not (special or fees or reasoning or "cost" in reported) and reply.keys().isdisjoint(TERMS):
        return tokens  # The counts are the whole bill.
    lines = [Line(tokens, special)]
    return Bill(lines, terms(reply), fees, stated_cost(reported), reasoning=reasoning).usage()


def write(usage: Usage, input_key: str, output_key: str) -> Json:
    tokens = usage.of_answer
    return {
        input_key: tokens.prompt,
        f"{input_key}_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        output_key: tokens.output,
        f"{output_key}_details": {"reasoning_tokens": usage.bill.reasoning},
        "total_tokens": tokens.total,
    }


def _split(reported: Json, cache: Json, said: Json) -> Usage:
    """Into kinds that do not overlap, and that leave nothing of the reported total out."""
    prompt = first(reported, "prompt_tokens", "input_tokens")
    output = first(reported, "completion_tokens", "output_tokens")
    cached, written = first(cache, *_CACHE_READS), first(cache, *_CACHE_WRITES)
    if not (total := first(reported, "total_tokens")):
        reasoning = first(reported | said, "reasoning_tokens")
        prompt += cached + written if max(cached, written) > prompt else 0
        output += reasoning if reasoning > output else 0
    elif (rest := total - prompt - output) > 0:
        reasoning = first(reported | said, "reasoning_tokens")
        if not prompt or (rest == cached + written and rest != reasoning):
            prompt += rest  # Gateways to Claude leave the cache out, and some embedders all of it.
        else:
            output += rest  # Gemini and xAI leave reasoning out.
    if cached + written > prompt:  # OpenRouter counts what Gemini caches as both.
        cached = min(cached, prompt)
        written = prompt - cached
    return Usage(prompt - cached - written, output, cached, written)


def stated_cost(reported: Json) -> float | None:
    """OpenRouter's. With the customer's own key, `cost` is only its fee."""
    if "cost" not in reported:
        return None
    parts = [reported["cost"]]
    if reported.get("is_byok"):
        parts.append(members(reported.get("cost_details")).get("upstream_inference_cost"))
    known = [it for it in parts if isinstance(it, int | float) and 0 <= it < 2**53]
    return math.fsum(known) if len(known) == len(parts) else None


def long_writes(reported: Json) -> int:
    """OpenAI's twelve hours cost what Anthropic's one does."""
    return sum(first(members(reported.get(place)), key) for place, key in _LONG_WRITES)


def terms(stated: Json) -> dict[str, str]:
    return {name: it for name in TERMS if type(it := stated.get(name)) is str and it}


def first(counts: Json, *keys: str) -> int:
    for key in keys:
        if value := counts.get(key):
            return count(int(value) if type(value) is float and value.is_integer() else value)
    return 0
