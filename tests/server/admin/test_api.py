import json

import jsonschema
import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT
from tests.support.rig import ADMIN, TOKEN, read_until

CLIENTS = {"red": {"key": "red-key"}, "blue": {"key": "blue-key"}}


@pytest.mark.parametrize("offered", [None, "Bearer wrong", f"Bearer {TOKEN}x", TOKEN, "Bearer é"])
async def test_every_operation_needs_the_token(start, offered):
    proxy = await start()
    paths = (await proxy.get("openapi.json"))["paths"]
    for path, methods in paths.items():
        for method in methods:
            headers = {"authorization": offered} if offered else {}
            url = path.removeprefix("/admin/").replace("{", "").replace("}", "")
            assert (await proxy.admin(method, url, headers=headers)).status == 401
    assert len(paths) > 10


async def test_answers_fit_the_description(start, a):
    a.script(Status(503), Reply(Answer(calls=[Call("run", {})]), fault="close", after=7))
    proxy = await start(sticky={"threshold": 1})
    for session in ("s", "other"):
        await proxy.text(CHAT, session=session)
    description = await proxy.get("openapi.json")
    calls = [("post", "sessions/{id}/stop"), ("get", "sessions/{id}")]
    for method, path in [*calls, *(("get", each) for each in ("sessions", "targets", "status"))]:
        content = description["paths"][f"/admin/{path}"][method]["responses"]["200"]["content"]
        schema = {**content["application/json"]["schema"], "components": description["components"]}
        answer = await (await proxy.admin(method, path.format(id="s"))).json()
        jsonschema.validate(answer, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({}, schema)


async def test_a_session_shows_its_count_and_its_pin_until_it_is_unpinned(start, a):
    proxy = await start(sticky={"threshold": 2})
    a.script(Reply(), Status(503), Status(503))
    routes = []
    for _ in range(3):
        await proxy.text(CHAT)
        routes.append((await proxy.session())["routes"]["main"])
    pin = {"target": "b", "since": proxy.clock.now, "until": proxy.clock.now + 3600}
    assert routes == [{"rescues": n, "pinned": p} for n, p in [(0, None), (1, None), (0, pin)]]
    await proxy.act("unpin")
    assert (await proxy.ask(CHAT))["routing"] == "primary"


@pytest.mark.parametrize(
    "session", ["a/b/stop", "a b", "100%", "%2F", "{x}?#+", "日本語", "\u202e"]
)
async def test_any_id_works_in_every_call(start, session):
    proxy = await start()
    await proxy.text(CHAT, session=session)
    for action in ("cancel", "unpin", "stop", "resume"):
        acted = await proxy.act(action, session)
        assert (acted["id"], acted["known"]) == (session, True)
    assert len((await proxy.session(session))["turns"]) == 1
    await proxy.act("delete", session)
    assert (await proxy.get("sessions"))["data"] == []


async def test_pages_miss_no_session_while_traffic_goes_on(start):
    proxy = await start()
    for session in "abcde":
        await proxy.text(CHAT, session=session)
    seen, cursor = [], ""
    while cursor is not None:
        page = await proxy.get(f"sessions?limit=2&cursor={cursor}")
        seen += [each["id"] for each in page["data"]]
        cursor = page["next"]
        for session in ("a", f"new{len(seen)}"):
            await proxy.text(CHAT, session=session)
    assert seen == list("edcba")


async def test_sessions_are_filtered_by_client_and_state(start):
    proxy = await start(clients=CLIENTS)
    for name in CLIENTS:
        await proxy.ask(CHAT, key=f"{name}-key")
    await proxy.act("stop", "red:unseen")
    for query, expected in [
        ("client=red", ["red:unseen", "red:s"]),
        ("state=stopped&client=", ["red:unseen"]),
        ("state=idle&client=blue", ["blue:s"]),
    ]:
        assert [each["id"] for each in (await proxy.get(f"sessions?{query}"))["data"]] == expected


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=x", "limit=1001", "cursor=nan", "state=asleep", "colour=red"]
)
async def test_a_bad_parameter_is_a_400_that_names_it(start, query):
    response = await (await start()).admin("GET", f"sessions?{query}")
    assert response.status == 400
    assert f"`{query.split('=')[0]}`" in (await response.json())["error"]["message"]


async def test_a_line_break_is_no_cursor_in_any_list(start, tmp_path):
    proxy = await start(state=str(tmp_path / "state.db"))
    for path in ("targets", "sessions", "approvals", "requests", "audit", "runs", "outages"):
        assert await proxy.get(f"{path}?cursor=%0A") == await proxy.get(path)


@pytest.mark.parametrize(("body", "words"), [(b"{", "body"), (b'{"force": 1}', "`force`")])
async def test_a_bad_body_is_a_400_and_does_nothing(start, body, words):
    proxy = await start()
    response = await proxy.admin("POST", "sessions/s/stop", data=body)
    assert (response.status, words in await response.text()) == (400, True)
    assert (await proxy.admin("GET", "sessions/s")).status == 404


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("DELETE", "sessions/s/stop", "POST"),
        ("GET", "reload", "POST"),
        ("PUT", "sessions/s", "GET, DELETE"),
    ],
)
async def test_another_method_is_a_405_that_names_the_right_ones(start, method, path, allowed):
    response = await (await start()).admin(method, path)
    assert (response.status, response.headers["allow"]) == (405, allowed)


async def test_the_description_explains_fields_even_inherited_and_nested_ones(start):
    schemas = (await (await start()).get("openapi.json"))["components"]["schemas"]
    told = {
        ("Report", "exit"): "How the command of `backstay run` ended.",
        ("Run", "refusals"): "The requests that were `rejected`.",
        ("Outage", "ended_at"): "Null until the target has answered again.",
    }
    assert {it: schemas[it[0]]["properties"][it[1]].get("description") for it in told} == told


async def test_the_description_takes_the_cursors_that_the_api_does(start):
    proxy = await start()
    parameters = (await proxy.get("openapi.json"))["paths"]["/admin/targets"]["get"]["parameters"]
    (schema,) = (each["schema"] for each in parameters if each["name"] == "cursor")
    for cursor, taken in [("", True), ("0", True), ("1.5", True), ("x", False), ("-1", False)]:
        assert jsonschema.Draft202012Validator(schema).is_valid(cursor) == taken
        assert (await proxy.admin("GET", f"targets?cursor={cursor}")).ok == taken


async def test_the_description_has_the_refusal_of_too_long_a_line(start):
    proxy = await start()
    described = (await proxy.get("openapi.json"))["paths"]["/admin/sessions/{id}"]["get"]
    response = await proxy.admin("GET", "sessions/" + "%F0%9F%9A%80" * 1000)
    assert response.content_type in described["responses"][str(response.status)]["content"]


async def test_targets_show_their_health_in_pages(start, a):
    a.script(Status(503))
    proxy = await start(breaker={"failures": 1})
    await proxy.text(CHAT)
    first = await proxy.get("targets?limit=1")
    second = await proxy.get(f"targets?cursor={first['next']}")
    assert [(it["name"], it["up"]) for it in first["data"] + second["data"]] == [("a", 0), ("b", 1)]
    assert second["next"] is None


async def test_the_event_stream_tells_a_sessions_story_in_order(start, a):
    a.script(Status(503))
    proxy = await start(sticky={"threshold": 1})
    async with proxy.admin("GET", "events") as stream:
        await proxy.text(CHAT)
        await proxy.turn()
        for action in ("unpin", "cancel", "stop", "resume", "delete"):
            await proxy.act(action)
        lines = (await read_until(stream, '"session.deleted"')).splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    assert " ".join(each["type"].split(".")[1] for each in events) == (
        "started failed rescued pinned finished unpinned cancelled stopped resumed deleted"
    )
    assert {(it["data"]["session"], it["timestamp"]) for it in events} == {
        ("s", "2027-01-15T08:00:00.000Z")
    }


async def test_admin_listen_moves_the_api_and_the_metrics(launch):
    proxy = await launch(admin={"token": TOKEN, "listen": "127.0.0.1:0"})
    second = proxy.lines("listening")[0]["admin_url"]
    for path in ("/admin/sessions", "/metrics"):
        answers = [await proxy.http.get(url + path, headers=ADMIN) for url in (proxy.url, second)]
        assert [each.status for each in answers] == [404, 200]
    assert (await proxy.http.post(second + CHAT.path, json=CHAT.body())).status == 404
    async with proxy.http.get(f"{second}/admin/events", headers=ADMIN):
        proxy.process.child.terminate()
        assert await proxy.process.child.wait() == 0
