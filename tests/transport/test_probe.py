import pytest
from aiohttp import web

from proxy.config import parse_config
from proxy.transport.probe import probe_all
from tests.support.formats import DONE, chunk


@pytest.mark.parametrize(
    ("loaded", "told"),
    [
        ({"name": "m:latest", "context_length": 4096}, "is 4,096 tokens"),
        ({"name": "m:latest"}, "may be only 4,096 tokens"),
        ({"name": "other", "context_length": 131072}, "may be only 4,096 tokens"),
        ({"name": "m", "context_length": 131072}, None),
    ],
)
async def test_a_probe_names_the_setting_for_ollamas_short_context(aiohttp_server, loaded, told):
    async def answer(_):
        return web.Response(body=chunk({"content": "OK"}, "stop") + DONE)

    async def running(_):
        return web.json_response({"models": [loaded]})

    ollama = web.Application()
    ollama.add_routes([web.post("/v1/chat/completions", answer), web.get("/api/ps", running)])
    url = str((await aiohttp_server(ollama)).make_url("/v1"))
    routes = [{"model": "m", "targets": [{"provider": "ollama"}]}]
    config = parse_config({"providers": {"ollama": {"base_url": url}}, "routes": routes})

    (result,) = await probe_all(config)
    assert result.verdict == "ok"
    assert ("OLLAMA_CONTEXT_LENGTH" in result.detail) == bool(told)
    assert (told or "answered") in result.detail
