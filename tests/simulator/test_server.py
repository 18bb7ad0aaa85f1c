"""Scripts, records and the life of the server."""

import io
import ssl
from contextlib import suppress

import aiohttp
import pytest
import trustme

from proxy.simulator import Reply, Simulator, Status


async def statuses(post, count):
    return [(await post()).status for _ in range(count)]


async def test_healthy_replies_follow_the_script(sim, post):
    sim.script(Status(500), Reply(), Status(429))

    assert await statuses(post, 5) == [500, 200, 429, 200, 200]


async def test_a_script_repeats_until_it_is_replaced(sim, post):
    sim.script(Status(500), Reply(), repeat=True)
    assert await statuses(post, 4) == [500, 200, 500, 200]

    sim.script()
    assert await statuses(post, 1) == [200]


async def test_a_health_check_takes_no_step_and_is_not_recorded(sim, post):
    sim.script(Status(500))
    async with aiohttp.request("GET", f"{sim.url}/health") as response:
        assert (response.status, sim.requests) == (200, [])

    assert await statuses(post, 1) == [500]


async def test_a_step_can_depend_on_the_request(sim, post):
    sim.script(lambda seen: Status(seen.json["wanted"]))

    assert (await post(wanted=418)).status == 418


async def test_a_request_is_recorded_under_any_prefix(sim, post):
    await post("/openai/deployments/d/chat/completions?api-version=1")
    await post()

    first, second = sim.requests
    assert (first.path, first.query) == (
        "/openai/deployments/d/chat/completions",
        {"api-version": "1"},
    )
    assert first.headers["CONTENT-type"] == "application/json"
    assert (first.body, first.json) == (b'{"model": "m"}', {"model": "m"})
    assert (first.sent, first.done, first.abandoned) == (6, True, False)
    assert first.peer == second.peer, "the connection is kept alive"


async def test_nothing_is_kept_with_recording_off():
    ended = []
    sim = Simulator("alpha", record=False, on_end=ended.append)

    async with sim.serving(), aiohttp.ClientSession(sim.url) as session:
        await session.post("/v1/messages", json={})
        await session.get("/v1/models")

    assert (sim.requests, sim.listings) == ([], [])
    assert [seen.path for seen in ended] == ["/v1/messages"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [("/v1/files", b"{}", 404), ("/v1/messages", b"{", 400), ("/v1/responses", b"[]", 400)],
)
async def test_a_bad_request_is_refused_and_uses_no_step(sim, post, path, body, status):
    sim.script(Status(500))

    async with aiohttp.request("POST", sim.url + path, data=body) as response:
        assert response.status == status
        assert (await response.json())["error"]["message"]

    assert (await post()).status == 500
    assert len(sim.requests) == 2


@pytest.mark.parametrize(
    "body",
    [
        b'\xef\xbb\xbf{"model": "m"}',
        b'{"model": "\\ud83d"}',
        b'{"model": "m", "seed": %b}' % (b"9" * 5000),
        b'{"model": "m", "input": "%b"}' % (b"x" * 3_000_000),
    ],
    ids=["bom", "lone surrogate", "huge integer", "large"],
)
async def test_unusual_json_is_served(sim, path, body):
    async with aiohttp.request("POST", sim.url + path, data=io.BytesIO(body)) as response:
        assert (await response.json())["model"] == sim.requests[0].json["model"]

    assert sim.requests[0].body == body


async def test_waiting_for_the_impossible_times_out_by_name(sim):
    with pytest.raises(TimeoutError, match="alpha"):
        await sim.until(lambda: sim.requests, within=0.01)


async def test_stopping_cuts_a_hanging_request_and_frees_the_port():
    sim = Simulator("alpha")
    sim.script(Reply(fault="hang"))

    async with aiohttp.ClientSession() as session:
        async with sim.serving():
            response = await session.post(f"{sim.url}/v1/messages", json={"stream": True})
        assert (sim.requests[0].done, sim.requests[0].abandoned) == (True, False)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()

        async with sim.serving(port=response.url.port):
            assert (await session.post(response.url, json={})).status == 200


async def test_it_serves_over_tls():
    authority = trustme.CA()
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    client = ssl.create_default_context()
    authority.configure_trust(client)

    async with Simulator("alpha").serving(ssl=server) as sim, aiohttp.ClientSession() as session:
        response = await session.post(f"{sim.url}/v1/messages", json={}, ssl=client)

        assert (response.url.scheme, response.status) == ("https", 200)


async def test_a_connection_is_reused_until_the_simulator_hangs_up(sim, post):
    for _ in range(2):
        await (await post()).read()
    sim.hang_up()
    while len(sim.requests) < 3:
        with suppress(aiohttp.ClientError):  # The client may not have noticed yet.
            await (await post()).read()

    assert [seen.reused for seen in sim.requests] == [False, True, False]
