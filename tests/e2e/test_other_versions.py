"""The commands against a proxy that is newer or older than they are."""

import json

import pytest
from aiohttp import web

from tests.support.process import backstay

STATUS = {
    "version": "9.0",
    "ready": True,
    "in_flight": 2,
    "approvals_pending": 0,
    "pinned_sessions": {},
    "stopped_clients": [],
}
TARGET = {"route": "main", "name": "[red]a[/] :smile:", "provider": "a", "model": None}


@pytest.fixture
def status_of(aiohttp_server, tmp_path):
    async def run(status, target, *options):
        async def answer(request):
            page = {"data": [target], "next": None}
            return web.json_response(status if request.path == "/admin/status" else page)

        app = web.Application()
        app.router.add_get("/admin/{name}", answer)
        url = str((await aiohttp_server(app)).make_url(""))
        return await backstay("status", "--url", url, *options, folder=tmp_path)

    return run


async def test_unknown_fields_are_left_out_of_the_text_and_kept_in_the_json(status_of):
    status, target = {**STATUS, "region": "eu"}, {**TARGET, "weight": 3}
    lines = (await status_of(status, target)).out.splitlines()
    assert lines[0].endswith("ready, 2 requests in flight, 0 sessions pinned")
    assert lines[2:] == [
        "ROUTE  TARGET             HEALTH  IN FLIGHT  ATTEMPTS  FAILURES  LAST FAILURE",
        "main   [red]a[/] :smile:  unused  0          0         0",
    ]
    printed = (await status_of(status, target, "--json")).out
    assert json.loads(printed) == {**status, "targets": [target]}


async def test_an_answer_of_another_shape_is_named_and_still_prints_as_json(status_of):
    status = {**STATUS, "in_flight": {"chat": 2}}
    result = await status_of(status, TARGET)
    assert (result.code, "in_flight" in result.err, "--json" in result.err) == (1, True, True)
    assert json.loads((await status_of(status, TARGET, "--json")).out)["in_flight"] == {"chat": 2}
