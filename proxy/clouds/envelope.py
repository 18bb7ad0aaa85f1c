"""What the clouds' envelopes share, which is chiefly how Claude's requests must be changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from msgspec import Raw

from proxy.config import Provider
from proxy.core.failure import ProviderError
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import members
from proxy.providers import betas

CLAUDE = "messages"
BETA_HEADER, VERSION_HEADER = "anthropic-beta", "anthropic-version"
FIRST_SHARED_VERSION = "2026-10-21"
"""Before this one, each cloud had a version of its own."""
_MOST_REMEMBERED = 256


class Envelope(ABC):
    """A cloud follows Anthropic's features late, so it learns from each kind of refusal once."""

    BETAS: ClassVar[frozenset[str]]
    LESSONS = 2

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._takes_cache_field = True
        self._refused_betas: set[str] = set()
        """Whole headers, so that one caller's slip costs no other a feature."""

    @abstractmethod
    def wrap(self, request: Request, headers: dict[str, str]) -> tuple[str, bytes]:
        """The path, already percent-encoded, and the body. It edits the headers."""

    def renamed_in_reply(self, request: Request) -> tuple[bytes, bytes] | None:
        """A key of an unstreamed reply, and what its format calls it."""
        return None

    def learn(self, error: ProviderError, asked: Mapping[str, str]) -> bool:
        """Whether the request would now be wrapped in a way that may not be refused."""
        if error.status != 400:
            return False
        if error.message.startswith("cache_control: Extra inputs"):
            self._takes_cache_field = False
        elif "invalid beta flag" in error.message or "`anthropic-beta` header" in error.message:
            if len(self._refused_betas) >= _MOST_REMEMBERED:
                self._refused_betas.clear()
            self._refused_betas.add(asked.get(BETA_HEADER, ""))
        else:
            return False
        return True

    def _fields(self, request: Request, version: str) -> dict[str, Raw]:
        fields = json.split_object(request.body)
        fields.setdefault("anthropic_version", json.raw(version))
        if "cache_control" in fields and not self._takes_cache_field:
            _mark_last_block(fields)
        return fields

    def _betas(self, headers: dict[str, str]) -> list[str]:
        """Takes them out of the headers. One that is unknown here may be newer than this code."""
        listed = headers.pop(BETA_HEADER, "")
        names = (
            betas.ON_CLOUDS.get(it, it) for it in filter(None, map(str.strip, listed.split(",")))
        )
        wary = listed in self._refused_betas
        kept = (it for it in names if it in self.BETAS or not (wary or it in betas.KNOWN))
        return [*dict.fromkeys(kept)]


def _mark_last_block(fields: dict[str, Raw]) -> None:
    """A `cache_control` at the top means one on the last block."""
    mark = json.loads(fields.pop("cache_control"))
    try:
        *earlier, last = json.split_array(fields["messages"])
    except (KeyError, ValueError):
        return
    message = members(json.loads(last))
    if isinstance(content := message.get("content"), str):
        content = message["content"] = [{"type": "text", "text": content}]
    if mark and content and isinstance(content, list):
        members(content[-1]).setdefault("cache_control", mark)
        fields["messages"] = json.raw([*earlier, message])
