"""Finding requests, and adding up what they cost."""

import asyncio
import json
from urllib.parse import quote

import jsonschema
import pytest

from proxy.simulator import Reply, Status
from tests.support.formats import CHAT
from tests.support.rig import FROM_B, KEY_A

CLIENTS = {"red": {"key": "red-key"}, "blue": {"key": "blue-key"}}
RED, BLUE = ({"x-backstay-key": it["key"]} for it in CLIENTS.values())
DAY = 86400


async def found(proxy, query=""):
    return [each["session"] for each in (await proxy.get(f"requests?{query}"))["data"]]


async def test_a_request_is_found_by_each_of_its_ids_with_what_it_cost(remembering, a):
    a.script(Status(503))
    proxy = await remembering()
    headers = {"x-request-id": "ticket/7", "x-backstay-tags": "team=search, env=prod"}
    async with proxy.post(CHAT, "A private prompt", stream=False, headers=headers) as reply:
        own, providers = reply.headers["x-backstay-request-id"], reply.headers["x-request-id"]
    await proxy.text(CHAT, headers={"x-request-id": own})
    record = await proxy.get(f"requests/{own}")
    failed, answered = record["attempts"]
    for other in ("ticket%2F7", providers, failed["provider_id"]):
        assert await proxy.get(f"requests/{other}") == record
    assert (record["routing"], record["tags"]) == ("rescued", {"env": "prod", "team": "search"})
    assert (failed["status"], answered["target"]) == (503, "b")
    usd = (record["usage"]["input"] + 2 * record["usage"]["output"]) / 1000
    told = record["usd"], (await proxy.turn())["usd"], float(reply.headers["x-backstay-cost-usd"])
    assert told == pytest.approx((usd,) * 3)
    assert "private" not in json.dumps(record)
    assert (await proxy.admin("GET", "requests/other")).status == 404


async def test_an_unknown_cost_is_never_shown_as_nothing(remembering):
    proxy = await remembering(target_a={})
    async with proxy.post(CHAT, stream=False) as reply:
        assert reply.headers["x-backstay-cost-usd"] == "unknown"
    views = [await proxy.turn(), await proxy.session(), await proxy.get("sessions/s/report")]
    views += [(await proxy.get(it))["data"][0] for it in ("requests", "usage", "usage?by=model")]
    assert [each["usd"] for each in views] == [None] * 6


async def test_no_words_of_a_cut_answer_and_no_key_in_an_error_are_kept(remembering, a, b):
    a.script(Status(500, message=f"Bad {KEY_A}. " + "Long. " * 300))
    b.script(Reply(fault="close", after=4))
    proxy = await remembering()
    await proxy.text(CHAT)
    assert FROM_B[:11] in (await proxy.session())["turns"][0]["partial_text"]
    kept = json.dumps([await proxy.get("requests"), await proxy.get("sessions/s/report")])
    assert "interrupted" in kept and "Bad [redacted]" in kept
    assert FROM_B[:11] not in kept and "Long. " * 100 not in kept


async def test_each_filter_alone_and_together(remembering, a):
    proxy = await remembering(clients=CLIENTS)
    a.script(Reply(), Status(503))
    await proxy.text(CHAT, session="one", headers={**RED, "x-backstay-tags": "team=x"})
    proxy.clock.now += 2 * DAY
    await proxy.text(CHAT, session="two", headers={**BLUE, "x-backstay-tags": "team=y"})
    await proxy.act("stop", "one")
    await proxy.text(CHAT, session="one", headers=RED)
    one, two = "red:one", "blue:two"
    for query, expected in {
        "": [one, two, one],
        "session=two": [two],
        "client=red&route=main": [one],
        "target=b&routing=rescued": [two],
        "outcome=ok": [two, one],
        "outcome=rejected&error=session_stopped": [one],
        "tag=team": [two, one],
        "tag=team%3Dx&client=blue": [],
        "since=12h": [one, two],
        "until=2027-01-15": [one],
        "since=2027-01-15T09:00:00+01:00&until=1800000001": [one],
        "since=2027-01-15T08:00:01Z": [one, two],
        "session=%27%3B%00--": [],
    }.items():
        assert await found(proxy, query) == expected, query


async def test_pages_miss_no_request_while_traffic_goes_on(remembering):
    proxy = await remembering()
    for session in "abcde":
        await proxy.text(CHAT, session=session)
    seen, cursor = [], ""
    while cursor is not None:
        page = await proxy.get(f"requests?limit=2&cursor={cursor}")
        seen, cursor = seen + [each["session"] for each in page["data"]], page["next"]
        await proxy.text(CHAT, session="new")
    assert seen == list("edcba")


async def test_a_clients_text_stays_text(remembering):
    proxy, odd = await remembering(), "'); DROP TABLE history_requests; --?%s\\日本"
    await proxy.text(CHAT, session=odd, model=odd, headers={"x-backstay-tags": f"a={odd}"})
    assert await found(proxy, f"tag={quote(f'a={odd}')}&session={quote(odd)}") == [odd]
    assert (await proxy.get(f"sessions/{quote(odd)}/report"))["requests"] == 1
    [row] = (await proxy.get("usage?by=model,tag"))["data"]
    assert (row["model"], row["tag"]) == (odd, f"a={odd}")
    await proxy.act("stop", "nul\0")
    assert len((await proxy.get("audit?session=nul%00"))["data"]) == 2


async def test_usage_is_grouped_and_its_total_counts_each_request_once(remembering):
    proxy = await remembering(clients=CLIENTS)
    for who, model, tags in [(RED, "m", "a=1,b=2"), (RED, "n", ""), (BLUE, "m", "a=1")]:
        await proxy.text(CHAT, stream=False, model=model, headers={**who, "x-backstay-tags": tags})
        proxy.clock.now += DAY

    async def grouped(by, query=""):
        rows, cursor = [], ""
        while cursor is not None:
            page = await proxy.get(f"usage?by={by}&limit=1&cursor={cursor}&{query}")
            rows, cursor = rows + page["data"], page["next"]
        return [(*(row[name] for name in by.split(",")), row["requests"]) for row in rows]

    assert await grouped("client") == [("blue", 1), ("red", 2)]
    assert await grouped("model,client") == [("m", "blue", 1), ("m", "red", 1), ("n", "red", 1)]
    assert await grouped("tag") == [(None, 1), ("a=1", 2), ("b=2", 1)]
    assert await grouped("day", "until=2027-01-16") == [("2027-01-15", 1), ("2027-01-16", 1)]
    assert await grouped("model", "since=2027-01-16&client=red") == [("n", 1)]
    usd = sum(each["usd"] for each in (await proxy.get("requests"))["data"])
    for by in ("day", "tag"):
        total = (await proxy.get(f"usage?by={by}&limit=1"))["total"]
        assert (total["requests"], total["usd"]) == (3, pytest.approx(usd))


async def test_an_outage_and_its_traffic_are_there_after_it_and_after_a_restart(remembering, a, b):
    proxy = await remembering(clients=CLIENTS, sticky={"threshold": 100})
    a.script(Status(500), Reply(), *[Status(529)] * 3)
    b.script(*[Reply()] * 3, Status(503))
    began = proxy.clock.now
    for who in (RED, RED, RED, BLUE, BLUE, {}):
        await proxy.text(CHAT, stream=False, headers=who)
        proxy.clock.now += 60
    assert [each["ended_at"] for each in (await proxy.get("outages"))["data"]] == [None]

    later = await remembering(clients=CLIENTS)
    later.clock.now = began + 600
    await later.text(CHAT, stream=False, headers=RED)
    [outage] = (await later.get("outages?since=1h"))["data"]
    assert (outage["started_at"], outage["ended_at"]) == (began + 120, began + 600)
    assert (outage["target"], outage["status"], outage["failures"]) == ("a", 529, 3)
    assert outage["clients"] == {"red": 1, "blue": 2}
    assert (await later.get(f"outages?since={began + 601}"))["data"] == []
    assert (await later.get("sessions/blue:s/report"))["outages"] == [outage]

    timeline = await later.get("timeline?since=10m")
    names = ("requests", "rescues", "failures", "refusals")
    assert [[point[name] for point in timeline["points"]] for name in names] == [
        [1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1],
        [1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0],
    ]
    years = (await later.get("timeline?since=2000-01-01"))["points"]
    assert len(years) <= 201 and sum(point["requests"] for point in years) == 7


async def test_answers_fit_the_description(remembering, a):
    a.script(*[Status(503)] * 3)
    proxy = await remembering()
    await asyncio.gather(*(proxy.text(CHAT) for _ in range(3)))
    await proxy.act("stop")
    description = await proxy.get("openapi.json")
    for path in (
        "requests",
        "audit",
        "runs",
        "timeline",
        "outages",
        "usage",
        "sessions/{id}/report",
    ):
        content = description["paths"][f"/admin/{path}"]["get"]["responses"]["200"]["content"]
        schema = {**content["application/json"]["schema"], "components": description["components"]}
        jsonschema.validate(answer := await proxy.get(path.format(id="s")), schema)
        assert answer.get("data") != []


async def test_bad_input_is_refused_by_name(start, tmp_path):
    proxy = await start(history={"store": str(tmp_path / "history.db")})
    for path in (
        *("requests?since=yesterday", "requests?outcome=fine", "audit?cursor=x", "usage?by=team"),
        *("timeline?until=2027-13-01", "outages?until=2h&since=1h", "sessions?sort=age"),
    ):
        response = await proxy.admin("GET", path)
        name = path.partition("?")[2].partition("=")[0]
        assert (response.status, f"`{name}`" in await response.text()) == (400, True), path
    for tags in ("team", "a b=c", f"a={'b' * 129}", ",".join(f"t{n}=x" for n in range(11))):
        assert "x-backstay-tags" in await proxy.text(CHAT, headers={"x-backstay-tags": tags})


async def test_with_no_history_its_calls_say_so_and_the_rest_work(start, tmp_path):
    proxy = await start(state=str(tmp_path / "state.db"), history=None)
    await proxy.text(CHAT)
    for path in ("requests", "audit", "sessions/s/report", "usage?by=model"):
        assert (await (await proxy.admin("GET", path)).json())["error"]["code"] == "history_off"
    assert (await proxy.get("sessions?sort=requests"))["data"][0]["requests"] == 1
    assert (await proxy.get("usage?by=client"))["total"]["requests"] == 1
    assert not [*tmp_path.glob("*history*")]
