"""How the vendors differ, and the checks that all formats use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from proxy.simulator.formats import (
    BedrockClaude,
    Chat,
    Converse,
    Format,
    Gemini,
    Messages,
    Responses,
    VertexClaude,
)
from proxy.simulator.wire import Json


class InvalidRequest(Exception):
    """Its text follows the vendor's own, where that is known."""


@dataclass(frozen=True, slots=True)
class Vendor:
    formats: tuple[type[Format], ...]
    chat_call_id: str = r".{1,40}"
    unknown: str = ""
    """The fields of OpenAI's chat format that it lacks."""
    message_fields: str = ""
    """The fields that it adds to a chat message."""
    wants_reasoning: bool = False
    wants_signatures: bool = False
    strict_order: bool = False
    attachments: tuple[str, ...] = ("image_url", "file", "input_audio")
    """What a user's chat message may hold beside text."""
    chat_schemas: bool = True
    thinks: bool = False
    """Whether it thinks unless it is told not to, and takes no forced call while it does."""
    groups_calls: bool = False
    """Whether the assistant's next words close the group of calls before them."""
    wants_text: bool = False
    """Whether it refuses a Gemini turn that is only empty text."""
    counts_whole_requests: bool = False
    """Whether countTokens takes a system instruction and tools beside the contents."""


VENDORS = {
    "openai": Vendor((Chat, Responses)),
    "anthropic": Vendor((Messages,)),
    "mistral": Vendor(
        (Chat,),
        chat_call_id=r"[a-zA-Z0-9]{9}",
        unknown="max_completion_tokens stream_options user seed store safety_identifier",
        strict_order=True,
        attachments=("image_url", "document_url", "input_audio"),
    ),
    "gemini": Vendor(
        (Chat,), unknown="store prompt_cache_key safety_identifier", wants_signatures=True
    ),
    "deepseek": Vendor(
        (Chat, Responses),
        message_fields="reasoning_content",
        wants_reasoning=True,
        attachments=(),
        chat_schemas=False,
        thinks=True,
        groups_calls=True,
    ),
    "google": Vendor((Gemini,)),
    "bedrock": Vendor((Converse, BedrockClaude, Messages, Chat, Responses)),
    "vertex": Vendor((Gemini, VertexClaude), wants_text=True, counts_whole_requests=True),
}


@dataclass(frozen=True, slots=True)
class StrictContext:
    vendor: Vendor
    slug: str
    model: str
    version: str
    """The `anthropic-version` header."""
    betas: list[str]
    """The `anthropic-beta` header."""

    def made(self, token: object) -> bool:
        """Whether a signature or an id is one of this simulator's own."""
        return bool(re.fullmatch(rf"[a-z]+_{self.slug}_\d+(_\d+)?", str(token)))


def need(condition: object, message: str) -> None:
    if not condition:
        raise InvalidRequest(message)


def only(holder: Json, known: str, where: str = "") -> None:
    for name in holder:
        need(name in known.split(), f"{where}{name}: Extra inputs are not permitted")


def tool_names(names: list[str], longest: int) -> None:
    for name in names:
        fits = re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{longest}}}", name)
        need(fits, f"Invalid tool name '{name}': it does not match the pattern.")
    need(len(set(names)) == len(names), "Tool names must be unique.")


def reasons(body: Json) -> bool:
    """Whether the model is one of OpenAI's that reason."""
    return bool(re.match(r"o\d|gpt-[5-9]", str(body.get("model"))))


def effort(body: Json, asked: object) -> None:
    if re.match(r"gpt-6[\d.]*-astra", str(body.get("model"))):
        need(asked not in ("none", "minimal"), f"Unsupported value: the effort '{asked}'.")


def forced_call(context: StrictContext, body: Json, *, thinking: bool) -> None:
    if context.vendor.thinks and thinking:
        is_free = body.get("tool_choice", "auto") in ("auto", "none")
        need(is_free, "Thinking mode does not support this tool_choice")


def function(described: Json) -> None:
    combined = (described.get("parameters") or {}).keys() & {"oneOf", "anyOf", "allOf"}
    need(not combined, "The schema must not have 'oneOf'/'anyOf'/'allOf' at the top level.")
    strict_schema(described, "parameters")


def default_sampling(body: Json) -> None:
    for name in ("temperature", "top_p"):
        need(body.get(name, 1) == 1, f"Unsupported value: '{name}' does not support this value.")


def strict_schema(described: Json, key: str) -> None:
    """OpenAI's strict mode wants every object closed, and every property required."""
    for node in object_schemas(described[key]) if described.get("strict") else ():
        need(node.get("additionalProperties") is False, "'additionalProperties' must be false.")
        for child in node.get("properties", {}).values():
            need(not child.keys() & {"oneOf", "allOf"}, "'oneOf' and 'allOf' are not permitted.")
        optional = set(node.get("properties", ())) - set(node.get("required", ()))
        need(not optional, "'required' must include every key in properties.")


def object_schemas(schema: object) -> Iterator[Json]:
    if isinstance(schema, dict):
        if schema.get("type") == "object":
            yield schema
        schema = list(schema.values())
    for child in schema if isinstance(schema, list) else ():
        yield from object_schemas(child)
