"""What ties a Gemini conversation to one provider, and how another's state travels in it."""

import base64
from collections.abc import Callable
from contextlib import suppress

from proxy.core.mark import MARK
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, string
from proxy.formats.gemini.parts import SKIP_SIGNATURE, field, listed, parts_of, pick
from proxy.providers.profiles import Profile

_PREFIX = MARK.ljust(-(-len(MARK) // 4) * 4, "0")
_URL_SAFE = str.maketrans("+/", "-_")
_STORED_FILE = json.BytesSearch("googleapis.com/")
_LINKS = [json.BytesSearch(it) for it in ('fileUri"', 'file_uri"')]


def signature_for(states: list[str]) -> str:
    """SDKs decode a signature and encode it again, so the whole of it must be base64."""
    data = json.dumps(states)
    return _PREFIX + base64.urlsafe_b64encode(data + b" " * (-len(data) % 3)).decode()


def states_in(signature: str) -> list[str]:
    """Nothing for one of Google's own."""
    if signature[: len(_PREFIX)].translate(_URL_SAFE) == _PREFIX:
        with suppress(ValueError, TypeError):
            return [*map(string, json.loads(base64.urlsafe_b64decode(signature[len(_PREFIX) :])))]
    return []


def unmarked(body: Json) -> None:
    _sign_anew(body, lambda signature: signature.startswith(_PREFIX))


def stateless(body: Json, profile: Profile) -> None:
    _sign_anew(body, lambda signature: True)


def unsuited(request: Request, profile: Profile) -> bool:
    if not (profile.known and (level := pick(_thinking(request), "thinkingLevel"))):
        return False
    return profile.thinking_budgets or str(level).lower() not in profile.efforts


def stored_input(request: Request) -> str | None:
    """An uploaded file is its project's alone."""
    if _STORED_FILE.is_in(request.body):
        for content in listed(field(request, "contents")):
            parts = parts_of(content)
            parts += [it for part in parts for it in parts_of(pick(part, "functionResponse"))]
            links = (string(pick(pick(it, "fileData"), "fileUri")) for it in parts)
            if any(map(is_upload, links)):
                return "fileData"
    return None


def is_upload(link: str) -> bool:
    return link.startswith("https://generativelanguage.googleapis.com/")


def is_added_to(request: Request) -> bool:
    tools = listed(field(request, "tools"))
    return bool(
        field(request, "cachedContent")
        or any(len(tool) > bool(pick(tool, "functionDeclarations")) for tool in tools)
        or any(it.is_in(request.body) for it in _LINKS)
    )


def has_own_shape(request: Request) -> bool:
    return pick(field(request, "generationConfig"), "responseMimeType") not in (None, "text/plain")


def thinks_in_silence(request: Request) -> bool:
    thinking = _thinking(request)
    is_high = string(pick(thinking, "thinkingLevel")).lower() == "high"
    return is_high and not pick(thinking, "includeThoughts")


def _thinking(request: Request) -> Json:
    return members(pick(field(request, "generationConfig"), "thinkingConfig"))


def _sign_anew(body: Json, is_foreign: Callable[[str], bool]) -> None:
    """Each turn's first call needs a signature, and a part that was only one must go."""
    contents = listed(body.get("contents"))
    for content in contents:
        parts = parts_of(content)
        first = next((part for part in parts if pick(part, "functionCall")), None)
        for part in parts:
            if is_foreign(string(pick(part, "thoughtSignature"))):
                part.pop("thoughtSignature", None)
                part.pop("thought_signature", None)
                if part is first:
                    part["thoughtSignature"] = SKIP_SIGNATURE
        if (kept := [part for part in parts if part != {"text": ""}]) != parts:
            content["parts"] = kept
    if any(content.get("parts") == [] for content in contents):
        body["contents"] = [content for content in contents if content.get("parts") != []]
