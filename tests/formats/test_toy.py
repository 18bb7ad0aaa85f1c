"""A format that is known only by its entry in the registry gets all that the others do."""

import asyncio
import json

import pytest
from aiohttp import web

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import event, payloads
from tests.support.rig import FROM_B, results

pytestmark = pytest.mark.usefixtures("with_toy")

STOP = {"stop": "stop", "tokens": [3, 2]}
DANGER = json.dumps({"command": "rm -rf build"})


@pytest.fixture
def toy_provider(aiohttp_server):
    """Gives the settings of a provider that answers with these lines, or fails if it has none."""

    async def serve(*lines):
        async def answer(request):
            seen.append(body := await request.json())
            if not lines or "x-toy-key" not in request.headers:
                return web.json_response({"error": "down"}, status=500)
            if body.get("stream"):
                return web.Response(
                    body=b"".join(map(event, lines)), content_type="text/event-stream"
                )
            return web.json_response({"lines": lines})

        app = web.Application()
        app.router.add_post("/v1/toy", answer)
        return {"api": "toy", "base_url": str((await aiohttp_server(app)).make_url("/v1"))}

    seen = serve.seen = []
    return serve


async def ask(proxy, stream):
    body = {"model": "m", "stream": stream, "lines": [{"who": "user", "says": "Hello"}]}
    async with proxy.http.post(f"{proxy.url}/v1/toy", json=body) as response:
        text = await response.text()
    return payloads(text) if stream else json.loads(text)["lines"]


def said(lines):
    return "".join(line.get("says", "") for line in lines)


async def test_it_falls_back(start, toy_provider, stream):
    lines = [{"says": "Hi"}, STOP]
    proxy = await start(provider_a=await toy_provider(), provider_b=await toy_provider(*lines))
    assert await ask(proxy, stream) == lines
    turn = await proxy.turn()
    assert results(turn) == [("a", "server"), ("b", "ok")]
    assert (turn["usage"]["input"], turn["usage"]["output"]) == (3, 2)


async def test_its_client_is_rescued_in_another_format(start, b, toy_provider, api, stream):
    proxy = await start(provider_a=await toy_provider(), provider_b={"api": api.name})
    lines = await ask(proxy, stream)
    assert (said(lines), lines[-1]["stop"]) == (FROM_B, "stop")
    assert b.requests[0].path == api.path
    assert "Hello" in json.dumps(b.requests[0].json[api.history])


async def test_its_provider_rescues_another_format(start, a, toy_provider, api, stream):
    a.script(Status(500))
    call = {"runs": "read", "with": '{"path": "x"}', "id": "call_1"}
    proxy = await start(provider_b=await toy_provider({"says": "Hi"}, call, STOP))
    answer = await proxy.ask(api, stream=stream)
    assert (answer.text, answer.calls) == ("Hi", [("call_1", "read", {"path": "x"})])
    assert toy_provider.seen[0]["lines"] == [{"who": "user", "says": "Hello"}]


@pytest.mark.parametrize("translated", [False, True])
@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_its_calls_wait_at_the_gate(start, a, toy_provider, stream, translated, decision):
    a.script(Reply(Answer("", calls=[Call("bash", json.loads(DANGER))])))
    own = await toy_provider({"runs": "bash", "with": DANGER, "id": "call_1"}, STOP)
    provider = {"api": "chat"} if translated else own
    proxy = await start(provider_a=provider, approvals={"presets": ["shell"]})
    asking = asyncio.create_task(ask(proxy, stream))
    approval = await proxy.held()
    assert (approval["command"], asking.done()) == ("rm -rf build", False)
    await proxy.decide(approval, decision)
    lines = await asking
    ran = [line["runs"] for line in lines if "runs" in line]
    assert (ran, bool(said(lines))) == ((["bash"], False) if decision == "once" else ([], True))
