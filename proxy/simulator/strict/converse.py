"""What is refused in a Converse request."""

import base64
import re
from itertools import pairwise
from typing import Any

from proxy.simulator.strict import rules
from proxy.simulator.strict.rules import StrictContext, need, only
from proxy.simulator.wire import Json

_FIELDS = """
    messages system inferenceConfig toolConfig guardrailConfig projectIdentifier promptVariables
    additionalModelRequestFields additionalModelResponseFieldPaths requestMetadata
    performanceConfig serviceTier outputConfig
"""
_BLOCKS = """
    text image document video audio toolUse toolResult guardContent cachePoint reasoningContent
    citationsContent searchResult toolAddition toolRemoval
"""
_RESULT_BLOCKS = "json text image document video searchResult"
_ID, _NAME = r"[a-zA-Z0-9_.:-]{1,64}", r"[a-zA-Z0-9_-]{1,64}"


def check(context: StrictContext, body: Json) -> None:
    only(body, _FIELDS)
    settings = body.get("inferenceConfig", {})
    only(settings, "maxTokens temperature topP stopSequences", "inferenceConfig.")
    need(settings.get("maxTokens", 1) >= 1, "inferenceConfig.maxTokens must be at least 1.")
    for name in ("temperature", "topP"):
        need(0 <= settings.get(name, 1) <= 1, f"inferenceConfig.{name} must be from 0 to 1.")
    only(output := body.get("outputConfig", {}), "textFormat effort", "outputConfig.")
    if asked := output.get("textFormat"):
        _fits(asked["type"], "json_schema", "outputConfig.textFormat.type")
        schema = asked["structure"]["jsonSchema"]["schema"]
        need(isinstance(schema, str), "jsonSchema.schema must be a string.")
    if "toolConfig" in body:
        _tools(body["toolConfig"])
    for block in body.get("system", ()):
        _block(context, block, "text guardContent cachePoint", "system")

    for at, message in enumerate(body["messages"]):
        only(message, "role content", f"messages.{at}.")
        _fits(message["role"], "user|assistant|system", f"messages.{at}.role")
        need(
            message["content"],
            f"The content field in the Message object at messages.{at} is empty.",
        )
        texts = [block["text"] for block in message["content"] if "text" in block]
        need(not "".join(texts).isspace(), f"The text in messages.{at} is blank.")
        for block in message["content"]:
            _block(context, block, _BLOCKS, f"messages.{at}.content")
            undefined = "The toolConfig field must be defined when using toolUse and toolResult."
            need("toolConfig" in body or not block.keys() & {"toolUse", "toolResult"}, undefined)
    _order([message for message in body["messages"] if message["role"] != "system"])


def _fits(value: str, pattern: str, where: str) -> None:
    constraint = f"Member must satisfy regular expression pattern: {pattern}"
    need(
        re.fullmatch(pattern, value),
        f"Value at '{where}' failed to satisfy constraint: {constraint}",
    )


def _one_of(union: Json, kinds: str, where: str) -> tuple[str, Any]:
    only(union, kinds, f"{where}.")
    need(len(union) == 1, f"The object at {where} must set exactly one key.")
    return next(iter(union.items()))


def _tools(config: Json) -> None:
    only(config, "tools toolChoice", "toolConfig.")
    need(config["tools"], "toolConfig.tools must have length greater than or equal to 1.")
    if "toolChoice" in config:
        _one_of(config["toolChoice"], "auto any tool", "toolConfig.toolChoice")
    tools = [_one_of(it, "toolSpec systemTool cachePoint", "tools") for it in config["tools"]]
    specs = [spec for kind, spec in tools if kind == "toolSpec"]
    rules.tool_names([spec["name"] for spec in specs], 64)
    for spec in specs:
        only(spec, "name description inputSchema strict", "toolSpec.")
        need(spec.get("description") != "", "toolSpec.description must not be empty.")
        need(
            spec["inputSchema"]["json"].get("type") == "object",
            "inputSchema.json.type must be object.",
        )


def _block(context: StrictContext, block: Json, kinds: str, where: str) -> None:
    kind, value = _one_of(block, kinds, where)
    where += f".{kind}"
    match kind:
        case "text":
            need(value, f"The text field in the ContentBlock object at {where} is blank.")
        case "image":
            only(value, "format source error", f"{where}.")
            _fits(value["format"], "png|jpeg|gif|webp", f"{where}.format")
            _source(value["source"], "bytes s3Location", where)
        case "document":
            only(value, "format name source context citations", f"{where}.")
            _fits(value.get("format", "txt"), "pdf|csv|docx?|xlsx?|html|txt|md", f"{where}.format")
            _fits(value["name"], r"(?!.*  )[\w ()\[\]-]{1,200}", f"{where}.name")
            _source(value["source"], "bytes s3Location text content", where)
        case "cachePoint":
            only(value, "type ttl", f"{where}.")
            _fits(value["type"], "default", f"{where}.type")
        case "reasoningContent":
            form, thought = _one_of(value, "reasoningText redactedContent", where)
            if form == "reasoningText" and ("signature" in thought or "claude" in context.model):
                need(
                    context.made(thought.get("signature")),
                    "Invalid `signature` in `thinking` block",
                )
        case "toolUse":
            only(value, "toolUseId name input type", f"{where}.")
            _fits(value["toolUseId"], _ID, f"{where}.toolUseId")
            _fits(value["name"], _NAME, f"{where}.name")
            need(isinstance(value["input"], dict), f"{where}.input must be a JSON object.")
        case "toolResult":
            only(value, "toolUseId content status type", f"{where}.")
            _fits(value.get("status", "success"), "success|error", f"{where}.status")
            for inner in value["content"]:
                if inner != {"text": ""}:  # A tool may have printed nothing.
                    _block(context, inner, _RESULT_BLOCKS, f"{where}.content")


def _source(source: Json, kinds: str, where: str) -> None:
    kind, value = _one_of(source, kinds, f"{where}.source")
    need(kind != "bytes" or base64.b64decode(value, validate=True), f"{where}.source is empty.")


def _order(messages: list[Json]) -> None:
    need(
        messages and messages[0]["role"] == "user", "A conversation must start with a user message."
    )
    alternates = all(one["role"] != other["role"] for one, other in pairwise(messages))
    need(alternates, "A conversation must alternate between user and assistant roles.")
    waiting: list[str] = []
    for message in messages:
        calls, results = (
            sorted(
                it[kind]["toolUseId"]
                for it in message["content"]
                if kind in it and "type" not in it[kind]
            )
            for kind in ("toolUse", "toolResult")  # Those with a type are the server's own.
        )
        need(
            results == waiting,
            f"Expected toolResult blocks for these Ids, and no others: {waiting}",
        )
        waiting = calls
