"""What a message says, as it arrives from the real Apprise."""

import html
import json
import re

import pytest
from apprise.plugins.custom_json import NotifyJSON

from proxy.core.approval import Approval, Decision
from proxy.core.hooks import EVENT_TYPES
from proxy.core.turn import Outcome, Turn
from proxy.notify.markup import Markup
from proxy.notify.wording import Wording
from proxy.telemetry import events
from tests.notify.inbox import LINK, PUBLIC, SHELL, runs
from tests.support.formats import CHAT
from tests.support.rig import KEY_B, config_for

GAP = "\N{ZERO WIDTH SPACE}"
UNRULY = (
    "@everyone <!channel> <@U12> ` </code> [go](https://evil.example) www.evil.example 10.0.0.1/x "
    "&lt;!here&gt;\nDecide: mailto:x\u2028\u202e *b* \\"
)
ACTIVE = re.compile(
    r"@\w|<[!@#/]|\]\(|://|mailto:x|\.example|10\.0\.0\.1|&lt;|\\$|[`\n\u2028\u202e]"
)


async def test_a_models_text_stays_text_in_every_service(start, a, inbox):
    a.script(runs(UNRULY, tool="@here"))
    async with inbox.mail() as mail:
        discord = f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 68}"
        addresses = (
            "https://hooks.slack.com/services/T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX",
            discord,
            f"{discord}?format=markdown",
            "tgram://123456789:abcdefg_hijklmnop/1234",
            f"ntfy://{inbox.host}/topic",
            mail,
        )
        proxy = await start(
            approvals={"rules": [{"name": "all"}]},
            notify=[{"url": each} for each in addresses],
            public_url=PUBLIC,
        )
        await proxy.post(CHAT, session="<!everyone>")
        letter = await inbox.payload("mail")
    await inbox.payload("discord", 2)
    plain, embedded = sorted(inbox.got["discord"], key=lambda it: "embeds" in it)
    assert "allow_mentions" not in embedded
    assert "content" not in embedded
    assert letter["subject"] == "backstay: approval requested"

    ticks, tags = "`([^`]*)`", "<code>([^<]*)</code>"
    arrived = [
        ((await inbox.payload("slack"))["attachments"][0]["text"], ticks, html.unescape),
        (plain["content"].partition("\r\n")[2], ticks, str),
        (embedded["embeds"][0]["description"], ticks, str),
        ((await inbox.payload("telegram"))["text"].partition("\n")[2], tags, html.unescape),
        ((await inbox.payload("ntfy"))["message"], ticks, str),
        (letter.get_body("html").get_content(), tags, html.unescape),
    ]
    for text, code, decoded in arrived:
        command, tool, session, _ = quoted = [decoded(it) for it in re.findall(code, text)]
        assert not any(map(ACTIVE.search, quoted)), text
        assert "@everyone <!channel> <@U12>" in command.replace(GAP, "")
        assert (tool.replace(GAP, ""), session.replace(GAP, "")) == ("@here", "<!everyone>")
        ours = re.sub(r"<a [^>]*>|</a>", "", re.sub(code, "X", text)).strip()
        assert LINK.sub("/LINK", ours) == (
            f"Approval needed: X, by X in session X, matches X. Decide within 5 min: {PUBLIC}/LINK"
        )
    as_text = letter.get_body("plain").get_content()
    assert LINK.search(as_text)
    assert not re.search(r"@\w|evil\.example", as_text)


async def test_secrets_are_masked_and_a_long_command_says_that_it_is_cut(start, a, inbox):
    secrets = (KEY_B, "token-0123456789abcdef", "ghp_A1b2C3d4E5f6G7h8", "the-callers-own")
    command = f"rm -rf build {' '.join(secrets)} {'x' * 9000}"
    a.script(runs(command))
    proxy = await start(approvals=SHELL, notify=[inbox.entry()])
    await proxy.post(CHAT, headers={"x-own-token": secrets[-1]})
    text, held = await inbox.text(), (await proxy.held())["id"]
    assert text.startswith(f"Approval needed: `rm -rf build{' [redacted]' * 4} xxx")
    assert f"x` (cut from {len(command):,} characters), by `bash` in session `s`" in text
    assert text.endswith(f"`backstay approvals approve {held}` or `backstay approvals deny {held}`")
    assert len(text) < 600


@pytest.mark.parametrize("rule", [{"action": "ask"}, {"action": "log"}])
async def test_a_key_with_no_known_beginning_is_masked(start, a, inbox, rule):
    keys = (
        "9f86d081884c7d659a2feaa0c55ad015",
        "Zq7x4Rk9mB2vN8cL5tYh3WdP6sJf1GaE",
        "wJa7rXUt2nFEMI/K7MDeNG/bPx4RfiCYz8Kq3LmV",
    )
    kept = "src/UserProfileSettingsPanel2024/v2 550e8400-e29b-41d4-a716-446655440000"
    a.script(runs(f"login {' '.join(keys)} {kept}"))
    entry = inbox.entry(events=["approval.requested", "rule.matched"])
    rules = [{"name": "login", "tool": "bash", **rule}]
    proxy = await start(approvals={"rules": rules}, notify=[entry])
    _reply = await proxy.post(CHAT)
    assert f"`login{' [redacted]' * 3} {kept}`" in await inbox.text()


async def test_keys_that_the_config_does_not_spell_out_are_masked(launch, a, b, inbox, tmp_path):
    """The generated admin token, a key that a reload replaced, and a key file's new key."""
    (key_file := tmp_path / "key").write_text("the-first-one")
    (token_file := tmp_path / "backstay" / "admin.token").parent.mkdir()
    token_file.write_text("the-saved-token")
    settings = {
        "admin": {},
        "approvals": SHELL,
        "notify": [inbox.entry()],
        "provider_a": {"api_key": None, "api_key_file": str(key_file)},
    }
    env = {"XDG_STATE_HOME": str(tmp_path)}
    proxy = await launch(**settings, provider_b={"api_key": "the-old-one"}, env=env)
    config = config_for(a, b, state="state.db", **settings)
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    admin = {"authorization": "Bearer the-saved-token"}
    assert (await proxy.admin("POST", "reload", headers=admin)).status == 200
    key_file.write_text("the-second-one")
    a.script(runs("rm -rf build the-saved-token the-old-one the-second-one"))
    _reply = await proxy.post(CHAT)
    assert f"`rm -rf build{' [redacted]' * 3}`" in await inbox.text()


async def test_a_service_with_a_short_limit_gets_the_link_whole(start, a, inbox, monkeypatch):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", 160)
    a.script(runs(f"rm -rf {'build ' * 30}"))
    proxy = await start(approvals=SHELL, notify=[inbox.entry()], public_url=PUBLIC)
    _reply = await proxy.post(CHAT)
    await inbox.until(lambda: any(LINK.search(it["message"]) for it in inbox.got["phone"]))
    assert max(len(it["message"]) for it in inbox.got["phone"]) <= 160


def every_event(text):
    held = Approval("0" * 12, text, text, text, {}, text, [text], [text], 0, 300)
    denied = Approval(
        held.id, text, text, text, {}, text, [text], [], 0, 9, Decision.DENY, text, text
    )
    turn = Turn("r", "chat", 0, text, text, outcome=Outcome.FAILED, target=text, error=text)
    return [
        events.RequestStarted("r", text, text, text, text),
        events.RequestFinished(turn),
        events.AttemptFailed("r", text, text, text, text, text, "server", text, None, 0),
        events.SessionRescued(text, text, text, text),
        events.SessionPinned(text, text, text, None),
        events.SessionUnpinned(text, text, text, "ttl"),
        events.SessionCancelled(text),
        events.SessionStopped(None, text),
        events.SessionResumed(text, None),
        events.SessionDeleted(text),
        events.SessionLooping(text, text, [text], 8, "stop"),
        events.BudgetWarning(None, text, 20, 16.5),
        events.BudgetExceeded(text, text, 20, 20.04),
        events.ApprovalRequested(held),
        events.ApprovalHeartbeat(held.id, text, 300),
        events.ApprovalResolved(denied),
        events.RuleMatched(text, text, [text], text, text),
        events.TargetDown(text, text, text, text, "server", 30, 503, text),
        events.TargetUp(text, text, text, text),
    ]


@pytest.mark.parametrize("kind", EVENT_TYPES)
def test_each_event_is_one_line_that_quotes_all_foreign_text(kind):
    (event,) = (each for each in every_event(f"FOREIGN {UNRULY}") if each.type == kind)
    line = Wording(Markup(is_html=False), None, lambda: 0).line(event)
    ours, quoted = line.split("`")[::2], line.split("`")[1::2]
    assert "FOREIGN" in " ".join(quoted)
    assert not any(map(ACTIVE.search, quoted))
    assert not re.search("FOREIGN|None|\n", " ".join(ours))
