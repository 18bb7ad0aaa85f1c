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


def agents_request(size: int, later: int) -> Request:
    """A history of tool calls and their results, as a coding agent sends, `later` turns on."""
    history: list[dict[str, Any]] = [{"role": "user", "content": "Fix the tests."}]
    for turn in range(size // (2 * _LONGEST_MESSAGE) + later):
        call_id, command = f"toolu_{turn:024}", f"sed -n '{turn},+40p' src/rows.py"
        thought = {"type": "thinking", "thinking": prose(500), "signature": "c2ln" * 80}
        call = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": prose(2900, CODE)}
        history.append({"role": "assistant", "content": [thought, call]})
        history.append({"role": "user", "content": [result]})
    body = {"model": MODEL, "stream": True, "max_tokens": 1000, "messages": history}
    headers = {"content-type": "application/json"}
    return Request(MESSAGES.path, headers, json.dumps(body).encode())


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
    answer = _in_format(api, Answer("", calls=[Call("bash", {"command": command})]))
    return b"".join([answer.opening(), *answer.pieces(), answer.closing()])


def whole_answer(api: Api, words: int) -> bytes:
    return json.dumps(_answer(api, words).whole()).encode()


def _answer(api: Api, words: int) -> Format:
    return _in_format(api, Answer([f" w{number}" for number in range(words)]))


def _in_format(api: Api, answer: Answer) -> Format:
    parts = lay_out(answer, "bench")
    return api.format("bench", {"model": "bench", "stream_options": {"include_usage": True}}, parts)
