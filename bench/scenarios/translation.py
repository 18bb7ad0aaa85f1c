"""CPU for translating."""

import json
from itertools import chain
from typing import Any

from bench import payloads
from bench.errors import BenchError
from bench.gateways import BACKSTAY, UNTRANSLATED
from bench.payloads import CHAT, MESSAGES, Api, Request
from bench.rig import CONCURRENCY, Rig
from bench.scenarios import events
from bench.scenarios.base import Scenario
from proxy.simulator import Raw

_WORDS = 5
_TURNS, _RESULT_BYTES, _REQUESTS = 100, 3700, 3
_ENDS = (b"[DONE]", b"message_stop", b"response.completed")


def per_event(client: Api, provider: Api, *, target: float) -> Scenario:
    """Beside backstay's own relaying of the same events, to a client of the provider's format."""

    async def measure(rig: Rig) -> float:
        def check(got: bytes, _sent: bytes) -> None:
            _verify_end(rig, got)

        asker = provider if rig.kind is UNTRANSLATED else client
        return await events.cpu_of_event(rig, asker, provider, _model(provider), check)

    title = f"CPU per translated event, {provider.name} to {client.name}"
    return Scenario(title, "µs", measure, target, gateways=(UNTRANSLATED, BACKSTAY), at_once=True)


def per_history(client: Api, provider: Api, *, target: float) -> Scenario:
    """An agent's history: a hundred tool calls, each with a few words and its result."""
    history = [{"role": "user", "content": "Fix the tests."}, *chain(*_turns(client))]

    async def measure(rig: Rig) -> float:
        answer = b"".join(payloads.streamed_answer(provider, _WORDS))
        rig.provider.script(Raw([answer]), repeat=True)
        body = json.dumps({"model": _model(provider), "stream": True, client.history: history})

        async def worker(number: int) -> None:
            headers = payloads.request(client, f"agent-{number}").headers
            for _ in range(_REQUESTS):
                async with await rig.send(Request(client.path, headers, body.encode())) as response:
                    _verify_end(rig, await response.read())

        return await rig.cpu_of(worker) / (CONCURRENCY * _REQUESTS)

    title = f"CPU per translated 400 KB, {client.name} to {provider.name}"
    return Scenario(title, "µs", measure, target, at_once=True)


def _model(provider: Api) -> str:
    return f"only-{provider.name}"


def _verify_end(rig: Rig, rest: bytes) -> None:
    if not any(end in rest for end in _ENDS):
        raise BenchError(f"{rig.name} did not finish an answer, which ends in {rest[-200:]!r}")


def _turns(api: Api) -> list[list[dict[str, Any]]]:
    return [_turn(api, f"call_{number}") for number in range(_TURNS)]


def _turn(api: Api, call_id: str) -> list[dict[str, Any]]:
    text, arguments = payloads.prose(80), {"command": f"pytest tests/{call_id}.py"}
    result = payloads.prose(_RESULT_BYTES)
    if api is MESSAGES:
        use = {"type": "tool_use", "id": call_id, "name": "bash", "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        said = [{"type": "text", "text": text}, use]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": [answer]}]
    function = {"name": "bash", "arguments": json.dumps(arguments)}
    if api is CHAT:
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    return [
        {"role": "assistant", "content": text},
        {"type": "function_call", "call_id": call_id, **function},
        {"type": "function_call_output", "call_id": call_id, "output": result},
    ]
