"""A count of tokens for when no target can give one."""

import math
import re

from proxy.core.request import Request
from proxy.formats import FORMATS, json
from proxy.formats.base import members, string

BYTES_PER_TOKEN = 3.5
"""Lower than for prose, since an agent that counts too few overruns its context."""
_TOKENS_PER_IMAGE = 1600
_PDF_BYTES_PER_TOKEN = 50
_STRIDE = 4096
_BASE64 = re.compile(rb"[\w+/\\]{64}")
# A data URL or a field of data, and then how PNG, JPEG, GIF and WebP begin.
_FILE = re.compile(rb'(;base64,|data": ?"(?!data:))(?P<image>iVBOR|\\?/9j|R0lGO|UklGR.{6}XRUJQ)?')
_UNREAD = ("model", "type", "signature", "thoughtSignature", "encrypted_content", "cache_control")


def tokens_in_text(characters: int) -> int:
    return math.ceil(characters / BYTES_PER_TOKEN)


def tokens_in_body(body: bytes) -> int:
    """Goes by size, except for files. It only samples the body, so a huge one takes no time."""
    text, tokens, at = len(body), 0.0, 0
    while (at := at + _STRIDE) < len(body):
        if _BASE64.match(body, at):
            start, at = body.rfind(b'"', 0, at), body.find(b'"', at) % len(body)
            if file := _FILE.search(body, max(start - 16, 0), start + 128):
                text -= at - start
                pages = (at - start) / _PDF_BYTES_PER_TOKEN if not file["image"] else 0
                tokens += max(pages, _TOKENS_PER_IMAGE)
    return tokens_in_text(text) + round(tokens)


def answer(request: Request) -> bytes:
    tokens = max(round(_tokens(json.loads(request.body))), 1)
    return json.dumps({**FORMATS[request.endpoint.api].token_count(tokens), "estimated": True})


def _tokens(value: object) -> float:
    if isinstance(value, list):
        return sum(map(_tokens, value))
    if not isinstance(value, dict):
        return len(str(value).encode(errors="replace")) / BYTES_PER_TOKEN
    label = string(value.get("mimeType") or value.get("mime_type"))
    if value.get("type") in ("image", "input_image", "image_url") or label.startswith("image/"):
        return _TOKENS_PER_IMAGE
    if label or value.get("file_data") or members(value.get("source")).get("type") == "base64":
        return max(len(json.dumps(value)) / _PDF_BYTES_PER_TOKEN, _TOKENS_PER_IMAGE)
    return sum(1 + _tokens(each) for key, each in value.items() if key not in _UNREAD)
