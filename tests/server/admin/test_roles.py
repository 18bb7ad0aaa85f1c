import asyncio
import re

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT
from tests.support.rig import TOKEN

ROLES = {"vera": "viewer", "abe": "approver", "ada": "admin"}
TOKENS = {name: {"token": f"token-{name}", "role": role} for name, role in ROLES.items()}
ADMINS, DECIDERS, ALL = {"admin"}, {"approver", "admin"}, {"viewer", "approver", "admin"}
MAY = {
    ("GET", "status"): ALL,
    ("GET", "targets"): ALL,
    ("GET", "routes"): ALL,
    ("GET", "providers"): ALL,
    ("GET", "replicas"): ALL,
    ("GET", "sessions"): ALL,
    ("GET", "sessions/{id}"): ALL,
    ("GET", "sessions/{id}/report"): ALL,
    ("GET", "run-setup"): ALL,
    ("GET", "runs"): ALL,
    ("GET", "requests"): ALL,
    ("GET", "requests/{id}"): ALL,
    ("GET", "audit"): ALL,
    ("GET", "outages"): ALL,
    ("GET", "timeline"): ALL,
    ("GET", "history"): ALL,
    ("GET", "clients"): ALL,
    ("GET", "clients/{name}"): ALL,
    ("GET", "usage"): ALL,
    ("GET", "approvals"): ALL,
    ("GET", "grants"): ALL,
    ("GET", "events"): ALL,
    ("GET", "whoami"): ALL,
    ("GET", "openapi.json"): ALL,
    ("POST", "approvals/{id}"): DECIDERS,
    ("DELETE", "grants/{id}"): ADMINS,
    ("POST", "sessions/{id}/budget"): ADMINS,
    ("POST", "sessions/{id}/cancel"): ADMINS,
    ("POST", "sessions/{id}/stop"): ADMINS,
    ("POST", "sessions/{id}/resume"): ADMINS,
    ("POST", "sessions/{id}/unpin"): ADMINS,
    ("POST", "sessions/{id}/end"): ADMINS,
    ("DELETE", "sessions/{id}"): ADMINS,
    ("POST", "clients"): ADMINS,
    ("PATCH", "clients/{name}"): ADMINS,
    ("DELETE", "clients/{name}"): ADMINS,
    ("POST", "clients/{name}/stop"): ADMINS,
    ("POST", "clients/{name}/resume"): ADMINS,
    ("GET", "clients/{name}/keys"): ADMINS,
    ("POST", "clients/{name}/keys"): ADMINS,
    ("DELETE", "clients/{name}/keys/{key}"): ADMINS,
    ("POST", "providers/{name}/disable"): ADMINS,
    ("POST", "providers/{name}/enable"): ADMINS,
    ("POST", "reload"): ADMINS,
    ("POST", "sign-out"): ALL,  # Last, as it ends the callers' sign-ons.
}


def as_(name):
    return {"headers": {"authorization": f"Bearer token-{name}"}}


@pytest.fixture
async def proxy(start):
    return await start(admin={"token": TOKEN, "tokens": TOKENS}, approvals={"presets": ["shell"]})


@pytest.mark.parametrize("way", ["token", "sign-on"])
async def test_every_call_against_every_role(start, idp, way):
    proxy = await start(admin=idp.admin() | {"tokens": TOKENS, "metrics_token": "token-scraper"})
    paths = (await proxy.get("openapi.json"))["paths"]
    described = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert described == {f"{method} /admin/{path}" for method, path in MAY}

    callers = {role: as_(name)["headers"] for name, role in ROLES.items()}
    strangers = [{}, as_("nobody")["headers"], as_("scraper")["headers"]]
    if way == "sign-on":
        callers = {role: await idp.sign_on(proxy, role) for role in callers}
        strangers = [await idp.sign_on(proxy, "admin"), {"authorization": "Bearer bsp_made-up"}]
        await proxy.admin("POST", "sign-out", headers=strangers[0])
    for role, headers in callers.items():
        assert (await (await proxy.admin("GET", "whoami", headers=headers)).json())["role"] == role

    async def status(method, path, headers):
        async with proxy.admin(method, re.sub(r"\{\w+\}", "x", path), headers=headers) as response:
            return response.status

    for call, roles in MAY.items():
        assert {await status(*call, headers) for headers in strangers} == {401}, call
        answers = {role: await status(*call, headers) for role, headers in callers.items()}
        assert {role for role in answers if answers[role] != 403} == roles, call
        assert set(answers.values()) <= {200, 201, 400, 403, 404, 409}, call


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
