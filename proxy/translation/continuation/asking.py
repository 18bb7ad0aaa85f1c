"""Which requests can be continued, and the request that asks a target to go on."""

from dataclasses import replace

from proxy.config import Provider, Target
from proxy.config.routes import Continuation
from proxy.core.api import Api
from proxy.core.request import Request
from proxy.formats import DIALECTS, json
from proxy.formats.base import Json, members, objects
from proxy.providers.presets import prefill_of

GO_ON = (
    "Your last message was cut off. Continue it from exactly where it stopped, in the middle of a "
    "word if need be. Do not repeat any of it, and do not mention the interruption."
)
_CHARACTERS_PER_TOKEN = 4
_LEAST_LIMIT = 16
_TOOL_FIELDS = ("tools", "functions", "mcp_servers")
_SHAPE_FIELDS = (
    *("audio", "grammar", "json_schema", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


def is_plain_text(request: Request) -> bool:
    """Another model's prose could take the place of a tool call, or break a structure."""

    def field(name: str) -> object:
        return json.field(request.fields, name)

    shapes = (
        members(field("response_format")),
        members(members(field("text")).get("format")),
        members(members(field("output_config")).get("format")),
        members(field("output_format")),
    )
    # Codex offers its tools in the input. The words alone, in any text, only cost a parse.
    in_input = b'"additional_tools"' in request.body and any(
        item.get("type") == "additional_tools" for item in objects(field("input"))
    )
    return not (
        in_input
        or any(map(field, _TOOL_FIELDS + _SHAPE_FIELDS))
        or any(shape.get("type", "text") != "text" for shape in shapes)
        or field("n") not in (None, 1)
    )


def continuing(sent: Request, said: str, target: Target, provider: Provider) -> Request | None:
    """`sent` is the original request in the target's form. None if the target cannot go on."""
    api, fields = sent.endpoint.api, json.split_object(sent.body)
    dialect, endpoint = DIALECTS[api], sent.endpoint
    changes: Json = {}
    turns: list[Json]
    if target.continuation is Continuation.PROMPT:
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": GO_ON}]
    elif target.continuation is Continuation.PREFILL and (how := prefill_of(provider.preset, api)):
        # Anthropic refuses a prefill that ends in white space, or that comes with thinking.
        turns = [{"role": "assistant", "content": said.rstrip(), **how.message}]
        changes |= how.body
        fields.pop("thinking", None)
        endpoint = replace(endpoint, path=how.path or endpoint.path)
    else:
        return None
    if api is Api.RESPONSES:
        turns = [{"type": "message", **turn} for turn in turns]  # llama.cpp insists on it.

    name = dialect.results.history
    try:
        history = json.split_array(fields[name])
    except KeyError:
        history = []
    except ValueError:
        history = [json.raw({"role": "user", "content": fields[name]})]
    changes[name] = [*history, *map(json.raw, turns)]

    spent = len(said) // _CHARACTERS_PER_TOKEN
    for limit in dialect.output_limits if "thinking" not in fields else ():
        if type(asked := json.field(fields, limit)) is int:
            changes[limit] = max(asked - spent, min(asked, _LEAST_LIMIT))
    fields |= {key: json.raw(value) for key, value in changes.items()}
    return replace(sent, endpoint=endpoint, body=json.join_object(fields), fields=fields)
