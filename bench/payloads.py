"""The bytes of requests and answers."""

import json
from dataclasses import dataclass
from typing import Any

from proxy.simulator import Answer, Call
from proxy.simulator.formats import Chat, Format, Messages, Responses
from proxy.simulator.parts import lay_out

MODEL = "bench"

PROSE = 'The test "parses_dates" fails on line 12:\n\texpected 3 rows, but found 2. '
CODE = '    rows[index] = {"name": names[index], "tags": [tag for tag in tags if tag]}\n'
AGENTS_TURN = 4000
"""About how many bytes a call and its result add to a history."""
_LONGEST_MESSAGE = 2000


@dataclass(frozen=True, slots=True)
class Api:
    name: str
    path: str
    history: str
    """The field that holds the conversation."""
    format: type[Format]


CHAT = Api("chat", "/v1/chat/completions", "messages", Chat)
RESPONSES = Api("responses", "/v1/responses", "input", Responses)
MESSAGES = Api("messages", "/v1/messages", "messages", Messages)


@dataclass(frozen=True, slots=True)
class Request:
    path: str
    headers: dict[str, str]
    body: bytes


def request(
    api: Api,
    session: str,
    *,
    size: int = 1000,
    stream: bool = True,
    named: bool = True,
    model: str = MODEL,
    line: str = PROSE,
) -> Request:
    """A conversation of about `size` bytes. Unless `named`, only its opening tells its session."""
    turns = max(3, size // _LONGEST_MESSAGE | 1)
    text = prose(size / turns, line)
    history = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn in range(turns)]
    history[0]["content"] = f"{session}: {text}"
    body: dict[str, Any] = {"model": model, "stream": stream, api.history: history}
    headers = {"content-type": "application/json", "authorization": "Bearer none"}
    if named:
        headers["x-backstay-session"] = session
    return Request(api.path, headers, json.dumps(body).encode())


def agents_turn(number: int) -> tuple[Request, bytes]:
    """What a coding agent sends after that many calls, and the answer, which is its next call."""
    history: list[dict[str, Any]] = [{"role": "user", "content": "Fix the tests."}]
    for call in map(_agents_call, range(number)):
        thought = {"type": "thinking", "thinking": prose(500), "signature": "c2ln" * 80}
        use = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        output = f"{prose(2900, CODE)}✓ done"  # Few real histories are all ASCII.
        result = {"type": "tool_result", "tool_use_id": call.id, "content": output}
        history.append({"role": "assistant", "content": [thought, use]})
        history.append({"role": "user", "content": [result]})
    schema = {"type": "object", "properties": {"command": {"type": "string"}}}
    body = {
        "model": MODEL,
        "messages": history,
        "tools": [{"name": "Bash", "description": prose(500), "input_schema": schema}],
        "max_tokens": 32_000,
        "thinking": {"type": "adaptive"},
        "stream": True,
    }
    data = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
    answer = Answer("", reasoning="Read the next lines.", calls=[_agents_call(number)])
    headers = {"content-type": "application/json"}
    return Request(MESSAGES.path, headers, data), _streamed(MESSAGES, answer)


def _agents_call(number: int) -> Call:
    return Call("Bash", {"command": f"sed -n '{number},+40p' src/rows.py"}, f"toolu_{number:024}")


def prose(size: float, line: str = PROSE) -> str:
    """Text that takes about `size` bytes as JSON."""
    return line * round(size / len(json.dumps(line)) - 0.4)


def streamed_answer(api: Api, words: int) -> list[bytes]:
    """One chunk for each word, the first with the opening events, and then one that closes."""
    answer = _answer(api, words)
    opening, (first, *rest) = answer.opening(), answer.pieces()
    return [opening + first, *rest, answer.closing()]


def streamed_call(api: Api, command: str) -> bytes:
    """An answer that is one call to a shell."""
    return _streamed(api, Answer("", calls=[Call("bash", {"command": command})]))


def whole_answer(api: Api, words: int) -> bytes:
    return json.dumps(_answer(api, words).whole()).encode()


def _streamed(api: Api, answer: Answer) -> bytes:
    written = _in_format(api, answer)
    return b"".join([written.opening(), *written.pieces(), written.closing()])


def _answer(api: Api, words: int) -> Format:
    return _in_format(api, Answer([f" w{number}" for number in range(words)]))


def _in_format(api: Api, answer: Answer) -> Format:
    parts = lay_out(answer, "bench")
    return api.format("bench", {"model": "bench", "stream_options": {"include_usage": True}}, parts)
