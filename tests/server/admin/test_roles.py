import asyncio
import re

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT
from tests.support.rig import TOKEN

ROLES = {"vera": "viewer", "abe": "approver", "ada": "admin"}
TOKENS = {name: {"token": f"token-{name}", "role": role} for name, role in ROLES.items()}


def as_(name):
    return {"headers": {"authorization": f"Bearer token-{name}"}}


@pytest.fixture
async def proxy(start):
    return await start(admin={"token": TOKEN, "tokens": TOKENS}, approvals={"presets": ["shell"]})


@pytest.mark.parametrize("name", ROLES)
async def test_each_role_is_refused_what_it_may_not_do_on_every_route(proxy, name):
    paths = (await proxy.get("openapi.json"))["paths"]
    calls = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    refused = set()
    for method, path in calls:
        target = re.sub(r"\{\w+\}", "x", path.removeprefix("/admin/"))
        assert (await proxy.admin(method, target, **as_("nobody"))).status == 401
        async with proxy.admin(method, target, **as_(name)) as response:
            if response.status == 403:
                refused.add((method, path))
    changes = {each for each in calls if each[0] != "GET" or each[1].endswith("/keys")}
    deciding = {("POST", "/admin/approvals/{id}")}
    assert refused == {"vera": changes, "abe": changes - deciding, "ada": set()}[name]
    whoami = await proxy.admin("GET", "whoami", **as_(name))
    assert await whoami.json() == {"name": name, "role": ROLES[name]}


async def test_the_tokens_name_is_on_decisions_grants_stops_and_the_log(proxy, a):
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"})])))
    asking = asyncio.create_task(proxy.text(CHAT))
    path = f"approvals/{(await proxy.held())['id']}"
    decided = await proxy.admin("POST", path, json={"decision": "always"}, **as_("abe"))
    await asking
    assert (await decided.json())["decided_by"] == "abe"
    assert (await proxy.get("grants"))["data"][0]["decided_by"] == "abe"
    for name in ("vera", "ada"):
        await proxy.admin("POST", "sessions/s/stop", **as_(name))
    assert (await proxy.session())["stop"]["by"] == "ada"
    logged = [(it["by"], it["action"], it["status"]) for it in proxy.lines("admin.action")]
    assert logged == [("abe", "decide", 200), ("vera", "stop", 403), ("ada", "stop", 200)]
