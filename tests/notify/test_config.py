"""Addresses as people paste them, and `backstay notify test`."""

import json
import sys

import pytest

from proxy.config import ConfigError, parse_config, warnings
from tests.notify.inbox import PUBLIC
from tests.support.process import backstay

BASE = {
    "providers": {"one": {"base_url": "http://127.0.0.1:9"}},
    "routes": [{"model": "*", "targets": [{"provider": "one"}]}],
    "state": "memory",
}


def parsed(**settings):
    return parse_config({**BASE, **settings})


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        (" https://hooks.slack.com/services/T1/B1/Hush1\n", "slack://T1/B1/Hush1/"),
        ("<hooks.slack.com/services/T1/B1/Hush1>", "slack://T1/B1/Hush1/"),
        ("https://discordapp.com/api/webhooks/12/Hush-1", "discord://12/Hush-1/"),
        ("https://ptb.discord.com/api/v10/webhooks/12/Hush_1?thread_id=7", "thread=7"),
        ("ntfy.sh/Hush", "ntfys://Hush?priority=default&mode=cloud"),
        ("https://ntfy.sh/Hush?priority=high", "ntfys://Hush?priority=high&mode=cloud"),
        ("https://me:Hush@ntfy.example.com:8443/ops", "ntfys://me:Hush@ntfy.example.com:8443/ops"),
        ("http://ntfy.lan/Hush", "ntfy://ntfy.lan/Hush?"),
    ],
)
def test_an_address_is_taken_as_it_is_pasted(pasted, meant):
    config = parsed(notify=[{"url": pasted}])
    assert meant in config.notify[0].service().url()
    assert "Hush" not in f"{config!r} {config.model_dump_json(include={'notify'})}"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "Hush",
        "slak://Hush",
        "https://example.com/Hush",
        "https://hooks.slack.com/services/Hush",
        "https://ntfy.sh/",
        "ntfy://ntfy.example.com/Hush and more",
        "tgram://Hush",
        "json://[Hush",
    ],
)
def test_an_unknown_address_is_refused_and_never_quoted(url, caplog):
    with pytest.raises(ConfigError, match=r"^notify\[0\]\.url: is not a whole address") as refusal:
        parsed(notify=[{"url": url}])
    assert "Hush" not in f"{refusal.value} {caplog.text}"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ConfigError, match=r"pip install 'backstay\[notify\]'"):
        parsed(notify=[{"url": "ntfy.sh/topic"}])


def test_the_default_events_and_a_mistyped_one():
    wanted = {"approval.requested", "session.looping", "budget.warning", "budget.exceeded"}
    assert parsed(notify=[{"url": "ntfy.sh/t"}]).notify[0].event_types == {*wanted, "target.down"}
    with pytest.raises(ConfigError, match=r"did you mean target\.down"):
        parsed(notify=[{"url": "ntfy.sh/t", "events": ["targets.down"]}])


def test_a_public_url_is_made_fit_for_a_link():
    config = parsed(public_url="Box.example.com/a(b)/")
    assert config.public_url == "https://box.example.com/a%28b%29"
    assert "nothing under notify" in warnings(config)[0]
    for wrong in ("ftp://box", "https://me:pw@box", "https://box/?a=b"):
        with pytest.raises(ConfigError, match=r"^public_url: "):
            parsed(public_url=wrong)


async def test_the_command_says_which_addresses_took_its_message(inbox, tmp_path):
    inbox.statuses["gone"] = 404
    config = {**BASE, "notify": [inbox.entry(), inbox.entry("gone")], "public_url": PUBLIC}
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    finished = await backstay("notify", "test", folder=tmp_path)
    assert finished.out.splitlines() == [
        "sent    notify[0] (JSON)",
        "failed  notify[1] (JSON): it answered HTTP 404",
    ]
    assert (finished.code, finished.err) == (1, "1 of 2 messages failed.\n")
    assert (await inbox.text()).endswith(f"{PUBLIC}/approve/test")
