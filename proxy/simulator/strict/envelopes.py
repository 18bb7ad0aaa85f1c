"""What Bedrock and Vertex refuse in a request for Claude."""

import base64
import re
from dataclasses import replace

from proxy.simulator.strict import messages
from proxy.simulator.strict.rules import StrictContext, need, only
from proxy.simulator.wire import Json, decode

_BETAS = """
    claude-code-20250219 interleaved-thinking-2025-05-14 context-management-2025-06-27
    per-turn-control-2026-07-01 thinking-token-count-2026-05-13 tool-search-tool-2025-10-19
    effort-2025-11-24 context-1m-2025-08-07 compact-2026-01-12 computer-use-2025-11-24
"""
_BEDROCK_BETAS = {*_BETAS.split(), "mid-conversation-tool-changes-2026-07-01"}
_VERTEX_BETAS = {*_BETAS.split(), "web-search-2025-03-05"}
_LATEST = "2026-10-21"
_GENERATION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)(?!\d))?")


def check_bedrock(context: StrictContext, body: Json) -> None:
    need(set(body.get("anthropic_beta", ())) <= _BEDROCK_BETAS, "invalid beta flag")
    _without(body, "model", "stream")
    named = _GENERATION.search(context.model)  # An ARN need not tell which model it is.
    is_old = named and named.groups("0") < ("4", "7")
    versions = ["bedrock-2023-05-31"] if is_old else ["bedrock-2023-05-31", _LATEST]
    _inside(context, _less(body, "user_profile_id"), versions)


def check_bedrock_count(context: StrictContext, body: Json) -> None:
    only(body, "input")
    if "converse" not in body["input"]:
        check_bedrock(context, decode(base64.b64decode(body["input"]["invokeModel"]["body"])))


def check_vertex(context: StrictContext, body: Json) -> None:
    for beta in (*context.betas, *body.get("anthropic_beta", ())):
        need(beta in _VERTEX_BETAS, f"Unexpected value(s) `{beta}` for the `anthropic-beta` header")
    _without(body, "model")
    _inside(context, body, ["vertex-2023-10-16", _LATEST])


def check_vertex_count(context: StrictContext, body: Json) -> None:
    need("model" in body, "model: Field required")
    _without(body, "max_tokens", "stream")
    lacking = {"anthropic_version": "vertex-2023-10-16", "max_tokens": 2**31}
    check_vertex(context, lacking | _less(body, "model"))


def _inside(context: StrictContext, body: Json, versions: list[str]) -> None:
    need(version := body.get("anthropic_version"), "anthropic_version: Field required")
    need(version in versions, f"Invalid API version: {version}")
    _without(body, "cache_control")
    dated = replace(context, version=_LATEST if version == _LATEST else "")
    messages.check(
        dated, _less(body, "anthropic_version", "anthropic_beta") | {"model": context.model}
    )


def _without(body: Json, *names: str) -> None:
    for name in names:
        need(name not in body, f"{name}: Extra inputs are not permitted")


def _less(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}
