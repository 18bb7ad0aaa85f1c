import pytest

from proxy.config import ConfigError
from proxy.simulator import Raw, Status
from tests.support.formats import CHAT
from tests.support.rig import FROM_B, results

OUTAGE = {"status": 400, "match": "upstream request failed", "kind": "server"}


def error(message, **fields):
    return {"error": {"message": message, **fields}}


async def test_a_resellers_outage_falls_back_by_a_rule(start, a, api, stream):
    a.script(Status(400, error("Upstream Request FAILED")))
    proxy = await start(provider_a={"failures": [OUTAGE]})
    assert (await proxy.ask(api, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "server"), ("b", "ok")]


@pytest.mark.parametrize(
    ("rules", "step", "kind"),
    [
        ([OUTAGE], Status(400, error("temperature is too high")), "request"),
        ([OUTAGE], Status(409, error("upstream request failed")), "request"),
        ([OUTAGE], Status(400, "<html>upstream request failed</html>"), "server"),
        ([OUTAGE], Status(400, error("no", detail="upstream request failed")), "server"),
        ([{"match": "余额不足", "kind": "account"}], Status(400, error("余额不足")), "account"),
        ([{"status": [418, 419], "kind": "timeout"}, OUTAGE], Status(419), "timeout"),
        ([{"status": 400, "kind": "context"}, OUTAGE], Status(400, OUTAGE), "context"),
        ([OUTAGE], Status(400, error(OUTAGE["match"], code="content_filter")), "server"),
        ([{"status": 500, "kind": "request"}], Status(500), "request"),
        (
            [{"status": 200, "match": '"why":"spent"', "kind": "account"}],
            Raw([b'data: {"error":{"message":"no","code":400,"why":"spent"}}\n\n']),
            "account",
        ),
        ([{"status": 200, "kind": "account"}], Status(500), "server"),
    ],
)
async def test_the_first_rule_that_fits_comes_before_the_built_in_ones(start, a, rules, step, kind):
    a.script(step)
    proxy = await start(provider_a={"failures": rules})
    await proxy.text(CHAT)
    assert results(await proxy.turn())[0] == ("a", kind)


async def test_a_client_is_told_a_status_that_fits_the_rules_kind(start, a, b):
    a.script(Status(400, error("upstream request failed")))
    b.script(Status(503))
    async with (await start(provider_a={"failures": [OUTAGE]})).post(CHAT) as response:
        assert response.status == 502
        assert "upstream request failed" in await response.text()


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"kind": "server"}, "fits every error"),
        ({"status": 400}, "kind"),
        ({"status": 400, "kind": "sever"}, "did you mean server"),
        ({"status": 40, "kind": "server"}, "400 to 599"),
        ({"match": "(?!x)", "kind": "server"}, "RE2"),
        ({"match": "", "kind": "server"}, "is empty"),
    ],
)
async def test_a_wrong_rule_is_refused(start, rule, problem):
    with pytest.raises(ConfigError, match=problem):
        await start(provider_a={"failures": [rule]})
