"""What each provider has been sent in the last minute. redis/lua/providers.lua follows this."""

from collections import defaultdict
from dataclasses import dataclass

from proxy.store.fleet import Draw

_MINUTE = 60.0


@dataclass(slots=True)
class _Second:
    last_at: float = 0.0
    requests: int = 0
    tokens: int = 0


class Quotas:
    def __init__(self) -> None:
        self._seconds: defaultdict[str, dict[int, _Second]] = defaultdict(dict)

    def draw(self, draw: Draw) -> float:
        wait = self._wait(draw)
        if not wait:
            self.count(draw)
        return wait

    def count(self, draw: Draw) -> None:
        self._add(draw.provider, draw.at, 1, draw.tokens)

    def settle(self, draw: Draw, tokens: int, now: float) -> None:
        if guessed := self._seconds[draw.provider].get(int(draw.at)):
            guessed.tokens = max(guessed.tokens - draw.tokens, 0)
        if tokens:
            self._add(draw.provider, now, 0, tokens)

    def _add(self, provider: str, at: float, requests: int, tokens: int) -> None:
        seconds = self._seconds[provider]
        if int(at) not in seconds:
            for lapsed in [it for it in seconds if seconds[it].last_at + _MINUTE <= at]:
                del seconds[lapsed]
        second = seconds.setdefault(int(at), _Second())
        second.last_at = max(second.last_at, at)
        second.requests += requests
        second.tokens += tokens

    def _wait(self, draw: Draw) -> float:
        """There is room once the newest second that fills a limit has left the minute."""
        requests = tokens = 0
        for _, second in sorted(self._seconds[draw.provider].items(), reverse=True):
            requests, tokens = requests + second.requests, tokens + second.tokens
            used = (requests, draw.requests_per_minute), (tokens, draw.tokens_per_minute)
            if any(limit and count >= limit for count, limit in used):
                return max(second.last_at + _MINUTE - draw.at, 0.0)
        return 0.0
