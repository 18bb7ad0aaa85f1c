"""What is refused in a generateContent request."""

import base64
import re
from itertools import groupby
from typing import Any

from proxy.simulator.formats.gemini import SIGNATURE_START
from proxy.simulator.strict.rules import StrictContext, need
from proxy.simulator.wire import Json

_DATA = """
    text inlineData fileData functionCall functionResponse executableCode codeExecutionResult
    toolCall toolResponse
"""
# Each message's fields. What a field holds is checked if it is named after a colon.
_MESSAGES = {
    "request": """
        model contents:content systemInstruction:content tools:tool toolConfig:toolConfig
        generationConfig:generation safetySettings cachedContent serviceTier store labels
        modelArmorConfig
    """,
    "content": "role parts:part",
    "part": f"""
        {_DATA} inlineData:blob fileData:file functionCall:call functionResponse:response
        thought thoughtSignature videoMetadata mediaResolution partMetadata
    """,
    "blob": "mimeType data displayName",
    "file": "mimeType fileUri displayName",
    "call": "id name args",
    "response": "id name response parts willContinue scheduling",
    "tool": """
        functionDeclarations:function codeExecution computerUse enterpriseWebSearch fileSearch
        googleMaps googleSearch googleSearchRetrieval mcpServers retrieval urlContext
    """,
    "function": """
        name description parameters:schema parametersJsonSchema response:schema responseJsonSchema
        behavior
    """,
    "schema": """
        type format title description nullable enum items:schema properties:schemas required
        anyOf:schema default example pattern propertyOrdering minimum maximum minItems maxItems
        minLength maxLength minProperties maxProperties
    """,
    "toolConfig": "functionCallingConfig:calling retrievalConfig includeServerSideToolInvocations",
    "calling": "mode allowedFunctionNames streamFunctionCallArguments",
    "generation": """
        candidateCount maxOutputTokens temperature topP topK seed stopSequences presencePenalty
        frequencyPenalty responseLogprobs logprobs responseMimeType responseSchema:schema
        responseJsonSchema responseFormat responseModalities mediaResolution speechConfig
        imageConfig audioTimestamp enableEnhancedCivicAnswers thinkingConfig:thinking
    """,
    "thinking": "includeThoughts thinkingBudget thinkingLevel",
}
_FIELDS = {
    message: dict(field.partition(":")[::2] for field in fields.split())
    for message, fields in _MESSAGES.items()
}
_REPEATED = ("contents", "parts", "tools", "functionDeclarations")
"""One of them may stand in place of a list."""
_FILLER = "skip_thought_signature_validator"


def check(context: StrictContext, body: Json) -> None:
    body = _read(body, "request", "")
    settings = body.get("generationConfig", {})
    need(0 <= settings.get("temperature", 1) <= 2, "temperature must be in the range [0.0, 2.0].")
    thinking = settings.get("thinkingConfig", {})
    if "thinkingLevel" in thinking:
        need(
            not context.model.startswith("gemini-2"),
            "Thinking level is not supported for this model.",
        )
        need(
            "thinkingBudget" not in thinking,
            "You can only set only one of thinking budget and thinking level.",
        )
    _tools(body)

    need(body.get("contents"), "GenerateContentRequest.contents: contents is not specified")
    for content in body["contents"]:
        need(
            content.get("role", "user") in ("user", "model"),
            "Please use a valid role: user, model.",
        )
    for content in filter(None, [*body["contents"], body.get("systemInstruction")]):
        need(content.get("parts"), "contents.parts must not be empty.")
        for part in content["parts"]:
            _part(context, part)
    # A client may keep each chunk of an answer as a content of its own.
    turns = [
        [part for content in contents for part in content["parts"]]
        for _, contents in groupby(body["contents"], lambda it: it.get("role") == "model")
    ]
    for parts in turns if context.vendor.wants_text else ():
        need(any(part != {"text": ""} for part in parts), "The request must have a text parameter.")
    _pairs(turns)
    if context.model.startswith("gemini-3"):
        _current_turn(turns)


def check_count(context: StrictContext, body: Json) -> None:
    if not context.vendor.counts_whole_requests:
        for name in body:
            need(_camel(name) in ("contents", "generateContentRequest"), _unknown(name, ""))


def _camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def _unknown(name: str, where: str) -> str:
    at = f" at '{where[1:]}'" if where else ""
    return f'Invalid JSON payload received. Unknown name "{name}"{at}: Cannot find field.'


def _read(value: Any, message: str, where: str) -> Any:
    """The value with its fields' names in camel case, and without those that are null."""
    if not message:
        return value
    if isinstance(value, list):
        return [_read(item, message, f"{where}[{at}]") for at, item in enumerate(value)]
    if message == "schemas":
        return {name: _read(item, "schema", f"{where}.{name}") for name, item in value.items()}
    read = {}
    for given, item in value.items():
        need((name := _camel(given)) in _FIELDS[message], _unknown(given, where))
        need(name != "type" or not isinstance(item, list), f"{where[1:]}.type is not repeating.")
        if name in _REPEATED and isinstance(item, dict):
            item = [item]
        if item is not None:
            read[name] = _read(item, _FIELDS[message][name], f"{where}.{name}")
    return read


def _tools(body: Json) -> None:
    functions = [
        it for tool in body.get("tools", ()) for it in tool.get("functionDeclarations", ())
    ]
    for function in functions:
        _name(function["name"])
    need(len({it["name"] for it in functions}) == len(functions), "Duplicate function declaration.")
    calling = body.get("toolConfig", {}).get("functionCallingConfig", {})
    mode = calling.get("mode", "AUTO").upper()
    need(mode in ("AUTO", "ANY", "NONE", "VALIDATED"), f"Invalid value for the mode: {mode}")
    if calling.get("allowedFunctionNames"):
        need(mode in ("ANY", "VALIDATED"), "Please set allowed_function_names only in mode ANY.")


def _name(name: str) -> None:
    need(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", name), f"Invalid function name: '{name}'")


def _part(context: StrictContext, part: Json) -> None:
    is_one = len(part.keys() & _DATA.split()) == 1
    need(is_one, "parts.data: required oneof field 'data' must have one initialized field")
    for kind, field in (("functionCall", "args"), ("functionResponse", "response")):
        if kind in part:
            _name(part[kind].get("name", ""))
            need(isinstance(part[kind].get(field, {}), dict), f"{kind}.{field} must be an object.")
    if (signature := part.get("thoughtSignature", _FILLER)) != _FILLER:
        try:
            raw = base64.urlsafe_b64decode(signature + "==")  # It reads both alphabets.
        except ValueError:
            raw = b""
        start, own = raw.partition(SIGNATURE_START)[1:]
        is_valid = (start and context.made(own.decode("latin-1"))) or raw == _FILLER.encode()
        need(is_valid, "Corrupted thought signature.")


def _pairs(turns: list[list[Json]]) -> None:
    waiting: list[str] = []
    for parts in turns:
        calls, responses = (
            sorted(part[kind]["name"] for part in parts if kind in part)
            for kind in ("functionCall", "functionResponse")
        )
        need(
            waiting or not responses,
            "A function response turn must come immediately after a function call turn.",
        )
        need(
            responses == waiting,
            "The function response parts must equal the function call parts in number and name.",
        )
        waiting = calls


def _current_turn(turns: list[list[Json]]) -> None:
    """It began with the user's last words that came with no function's response."""
    for at in range(len(turns) - 1, 0, -2):
        if not any("functionResponse" in part for part in turns[at]):
            return
        first = next(part for part in turns[at - 1] if "functionCall" in part)
        missing = "Function call is missing a thought_signature in functionCall parts."
        need("thoughtSignature" in first, missing)
