"""What a messages answer used."""

from proxy.core.usage import Bill, Line, Usage
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.usage import first, long_writes, read, stated_cost, terms

_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_OWN_ITERATIONS = ("message", "fallback_message")


def usage_in(payload: Json) -> Usage | None:
    body = members(payload.get("message")) or payload
    if not string(payload.get("type")).startswith("message"):  # A gateway's own error.
        return read(members(body.get("usage")), body, {})
    used = MessagesUsage().update(body.get("usage"))
    return used if used.total else None


def messages_usage(usage: Usage) -> Json:
    tokens = usage.of_answer
    return {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
    }


class MessagesUsage:
    """Each report is a running total, and may leave out what has not changed."""

    def __init__(self) -> None:
        self._known: Json = {}

    def update(self, reported: object) -> Usage:
        news = members(reported)
        has_prompt = first(news, *_PROMPT)  # Some gateways send zeros for "unchanged".
        known = self._known
        for key, value in news.items():
            if value is not None and (has_prompt or key not in _PROMPT):
                known[key] = value
        lines = [answer := _line(known)]
        if steps := known.get("iterations"):
            lines = _iterations(answer, objects(steps))
        searches = count(members(known.get("server_tool_use")).get("web_search_requests"))
        fees = {"web_searches": searches} if searches else {}
        thinking = count(members(known.get("output_tokens_details")).get("thinking_tokens"))
        return Bill(lines, terms(known), fees, stated_cost(known), answer.tokens, thinking).usage()

    @property
    def output(self) -> int:
        return first(self._known, "output_tokens")


def _iterations(answer: Line, iterations: list[Json]) -> list[Line]:
    """The top-level counts leave out compaction, advisors, and models that declined."""
    own = [_line(it) for it in iterations if it.get("type") in _OWN_ITERATIONS]
    others = [_line(it) for it in iterations if it.get("type") not in _OWN_ITERATIONS]
    whole = own and sum(line.tokens.total for line in own) >= answer.tokens.total
    return [*(own if whole else [answer]), *others]


def _line(reported: Json) -> Line:
    tokens = Usage(
        first(reported, "input_tokens"),
        first(reported, "output_tokens"),
        first(reported, "cache_read_input_tokens"),
        first(reported, "cache_creation_input_tokens"),
    )
    special = {"cache_write_1h": long_writes(reported)} if tokens.cache_write else {}
    return Line(tokens, special, string(reported.get("model")))
