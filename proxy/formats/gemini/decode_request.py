"""A Gemini request to the neutral prompt."""

from itertools import groupby

from proxy.core.prompt import (
    EFFORTS,
    Content,
    HistoryCall,
    Media,
    Output,
    Prompt,
    Thought,
    Tool,
    ToolChoice,
)
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, count, members, string
from proxy.formats.conversion.adapter import REASONING
from proxy.formats.conversion.decoding import HistoryBuilder, JsonDecoder
from proxy.formats.conversion.opaque_state import digest
from proxy.formats.conversion.tools import choice_mode, need_one_left
from proxy.formats.conversion.unfit import UnfitError, quoted, untranslatable
from proxy.formats.gemini.parts import SKIP_SIGNATURE, camel, listed, parts_of, pick
from proxy.formats.gemini.schemas import json_schema
from proxy.formats.gemini.state import is_upload, states_in

_READ = ("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig")
_MEANINGFUL = ("cachedContent", "modelArmorConfig", "responseLogprobs", "speechConfig")
_SETTINGS = {"temperature": "temperature", "topP": "top_p"}
_READ_SETTINGS = (
    *_SETTINGS,
    *("maxOutputTokens", "stopSequences", "thinkingConfig", "candidateCount", "responseModalities"),
    *("responseMimeType", "responseSchema", "responseJsonSchema"),
)
_HOSTED_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_BESIDE_CONTENT = ("text", "thought", "thoughtSignature", "mediaResolution", "partMetadata")
_MODES = {"auto": "auto", "validated": "auto", "mode_unspecified": "auto"}
_EFFORT_UP_TO = {1024: "low", 8192: "medium"}
_BODY = JsonDecoder[Json](dict)
_STANDARD_BASE64 = str.maketrans("-_", "+/")


def decode(request: Request) -> Prompt:
    body = _camel(_BODY.read(request.body))
    config = _camel(body.get("generationConfig"))
    dropped = _unread(body, _READ) | _unread(config, _READ_SETTINGS)
    if config.get("candidateCount") not in (None, 1):
        raise UnfitError("`candidateCount` cannot be translated")
    if config.get("responseModalities") not in (None, [], ["TEXT"], ["text"]):
        raise UnfitError("`responseModalities` other than text cannot be translated")

    history = _History(dropped)
    system = body.get("systemInstruction")
    for part in [{"text": system}] if isinstance(system, str) else parts_of(system):
        history.builder.say("system", [_content(_camel(part), "systemInstruction")])
    contents = enumerate(listed(body.get("contents")))
    # An SDK keeps each chunk of a streamed answer as a turn of its own.
    for is_models, run in groupby(contents, lambda each: each[1].get("role") == "model"):
        parts = [(f"contents[{at}]", _camel(part)) for at, it in run for part in parts_of(it)]
        (history.model if is_models else history.user)(parts)

    tools, choice = _tools(body, dropped)
    thinking = _camel(config.get("thinkingConfig"))
    stops = config.get("stopSequences")
    return Prompt(
        system=history.builder.system,
        messages=history.builder.messages(),
        has_media=history.builder.has_media,
        tools=tools,
        tool_choice=choice,
        output=_output(config),
        limit=count(config.get("maxOutputTokens")) or None,
        stops=[*filter(string, stops)] if isinstance(stops, list) else [],
        effort=_effort(thinking),
        no_thinking=thinking.get("thinkingBudget") == 0,
        show_reasoning=bool(thinking.get("includeThoughts")),
        settings={own: config[name] for name, own in _SETTINGS.items() if name in config},
        dropped=frozenset(dropped),
    )


class _History:
    def __init__(self, dropped: set[str]) -> None:
        self.builder = HistoryBuilder()
        self._dropped = dropped
        self._open: list[HistoryCall] = []
        self._calls = 0

    def model(self, parts: list[tuple[str, Json]]) -> None:
        """Another target's state comes on a later part, but its reasoning came first."""
        thought = "".join(string(part.get("text")) for _, part in parts if part.get("thought"))
        for _, part in parts:
            signature = string(part.get("thoughtSignature"))
            for state in (states := states_in(signature)):
                self.builder.add("assistant", Thought(thought, state))
                thought = ""
            if signature and not (states or signature == SKIP_SIGNATURE):
                self._dropped.add(REASONING)
        if thought:
            self._dropped.add(REASONING)

        text: list[str] = []
        for where, part in parts:
            if hosted := part.keys() & _HOSTED_PARTS:
                self._dropped.update(hosted)
            elif "functionCall" in part:
                self.builder.say("assistant", ["".join(text)])
                self._call(_camel(part["functionCall"]), where)
                text = []
            elif not part.get("thought"):
                if not isinstance(content := _content(part, where), str):
                    raise UnfitError(f"the model's own file at `{where}` cannot be translated")
                text.append(content)
        self.builder.say("assistant", ["".join(text)])

    def user(self, parts: list[tuple[str, Json]]) -> None:
        for where, part in parts:
            if "functionResponse" in part:
                self._result(_camel(part["functionResponse"]), where)
        for where, part in parts:
            if "functionResponse" not in part:
                self.builder.say("user", [_content(part, where)])

    def _call(self, call: Json, where: str) -> None:
        if not (name := string(call.get("name"))):
            raise UnfitError(f"the function call at `{where}` has no name")
        self._calls += 1
        call_id = string(call.get("id"))
        if not call_id or any(each.id == call_id for each in self._open):
            call_id = f"call_{digest((name, self._calls), 24)}"
        self._open.append(HistoryCall(call_id, name, json.dumps(call.get("args") or {}).decode()))
        self.builder.call(self._open[-1])

    def _result(self, result: Json, where: str) -> None:
        """It answers the call with its id, or else the first of its name."""
        by_id = (each for each in self._open if each.id == result.get("id"))
        by_name = (each for each in self._open if each.name == result.get("name"))
        if (call := next(by_id, None) or next(by_name, None)) is None:
            raise UnfitError(f"the result of {quoted(result.get('name'))} follows no such call")
        self._open.remove(call)
        given = members(result.get("response"))
        key = next((it for it in ("output", "error") if given.keys() == {it}), None)
        value = given[key] if key else given
        text = value if isinstance(value, str) else json.dumps(value).decode()
        media = [_content(_camel(part), where) for part in parts_of(result)]
        self.builder.answer(call.id, [*filter(None, [text]), *media], failed=key == "error")


def _camel(value: object) -> Json:
    return {camel(key): each for key, each in members(value).items() if each is not None}


def _unread(holder: Json, read: tuple[str, ...]) -> set[str]:
    if meaningful := [name for name in _MEANINGFUL if holder.get(name)]:
        raise UnfitError(f"`{meaningful[0]}` cannot be translated")
    return holder.keys() - {*read}


def _content(part: Json, where: str) -> Content:
    if unknown := part.keys() - {*_BESIDE_CONTENT, "inlineData", "fileData"}:
        raise untranslatable("part", min(unknown), where)
    if not (file := _camel(part.get("inlineData") or part.get("fileData"))):
        return string(part.get("text"))
    label, link = string(file.get("mimeType")).lower(), string(file.get("fileUri"))
    if label.startswith(("audio/", "video/")) or (link and not label):
        raise untranslatable("file of type", label or "unknown", where)
    if link and (is_upload(link) or not link.startswith(("https://", "http://"))):
        raise UnfitError(f"the file at `{where}` is in Google's storage")
    data = string(file.get("data")).translate(_STANDARD_BASE64)
    url = link or f"data:{label};base64,{data}{'=' * (-len(data) % 4)}"
    name = string(file.get("displayName")) or None
    return Media("image" if label.startswith("image/") else "document", url, name)


def _tools(body: Json, dropped: set[str]) -> tuple[list[Tool], ToolChoice]:
    tools, hosted = [], set[str]()
    for entry in map(_camel, listed(body.get("tools"))):
        hosted |= entry.keys() - {"functionDeclarations"}
        for each in map(_camel, listed(entry.get("functionDeclarations"))):
            if not (name := string(each.get("name"))):
                raise UnfitError("a function in `tools` has no name")
            schema = json_schema(each.get("parametersJsonSchema") or each.get("parameters"))
            tools.append(Tool(name, string(each.get("description")) or None, schema or None))
    if "computerUse" in hosted:  # Its calls are the client's to run, and only Google knows them.
        raise untranslatable("tool", "computerUse", "tools")
    dropped |= hosted

    asked = _camel(pick(body.get("toolConfig"), "functionCallingConfig"))
    if isinstance(allowed := asked.get("allowedFunctionNames"), list) and allowed:
        tools = [tool for tool in tools if tool.name in allowed]
    mode = string(asked.get("mode")).lower() or "auto"
    choice = choice_mode(_MODES.get(mode, mode), tools)
    need_one_left(tools, choice, hosted)
    return tools, choice


def _output(config: Json) -> Output | None:
    if (kind := config.get("responseMimeType", "text/plain")) == "text/plain":
        return None
    if kind != "application/json":
        raise UnfitError(f"`responseMimeType` {quoted(kind)} cannot be translated")
    schema = config.get("responseJsonSchema") or config.get("responseSchema")
    return Output(json_schema(schema), strict=True) if schema else Output()


def _effort(thinking: Json) -> str | None:
    if (level := string(thinking.get("thinkingLevel")).lower()) in EFFORTS:
        return level
    if not (budget := count(thinking.get("thinkingBudget"))):
        return None
    return next((effort for most, effort in _EFFORT_UP_TO.items() if budget <= most), "high")
