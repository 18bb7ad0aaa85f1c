"""The HTML of a link's page. It has no script, and loads nothing."""

import base64
import hashlib
import re
from collections.abc import Collection
from html import escape
from pathlib import Path

from aiohttp import web

from proxy.core.approval import Approval, Decision
from proxy.core.secrets import REDACTED, mask
from proxy.core.text import printable
from proxy.notify.discretion import without_contents, without_random
from proxy.notify.wording import time_left

UNMASK = "unmask"

_STYLE = Path(__file__).with_name("page.css").read_text()
_POLICY = (
    "default-src 'none'",
    f"style-src 'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
_MAY_HIDE = re.compile(r"[^ -~\n\t]")
_SHORTEST_KEY = 16  # A shorter one may be a stand-in such as "test", which is a folder's name too.


def question(
    approval: Approval, seconds_left: float, secrets: Collection[str], *, masked: bool
) -> web.Response:
    """What only looks like a secret can be shown on request, or a command could hide in one."""
    whole = approval.command
    for key in (each for each in secrets if len(each) >= _SHORTEST_KEY):
        whole = whole.replace(key, REDACTED)
    command = without_random(mask(without_contents(approval), secrets)) if masked else whole
    reasons = "".join(
        f"<li>{_revealed(reason)} <code>{_revealed(rule)}</code></li>"
        for rule, reason in zip(approval.rules, approval.reasons, strict=True)
    )
    facts = {"Tool": approval.tool, "Session": approval.session, "Client": approval.client}
    rows = "".join(
        f"<dt>{name}</dt><dd><code>{_revealed(mask(value, secrets))}</code></dd>"
        for name, value in facts.items()
        if value
    )
    unmask = (
        "<p class=note>Parts that may be secret are masked, and could hide what it does. "
        f"<button name=decision value={UNMASK}>Show them</button></p>"
    )
    return _page(
        "Allow this call?",
        f"""<form method=post>
<ul>{reasons}</ul>
<dl>{rows}<dt>Time left</dt><dd>{time_left(seconds_left)}, and then it is denied</dd></dl>
<pre>
{_revealed(command, multiline=True)}</pre>
{unmask if command != whole else ""}
<p class=choices>
<button name=decision value={Decision.DENY} class=deny>Deny</button>
<button name=decision value={Decision.ONCE} class=allow>Allow once</button>
</p>
</form>""",
    )


def decided(decision: Decision) -> web.Response:
    if decision is Decision.DENY:
        return _notice("Denied", "The call will not run, and the agent is told so.")
    return _notice("Allowed once", "The agent has the call, and goes on.")


def dead() -> web.Response:
    why = "Its call has been decided or has lapsed, or else the link is not whole."
    return _notice("This link does nothing", why, 404)


def unclear() -> web.Response:
    return _notice("Nothing was decided", "A link takes the decision once or deny.", 400)


def unavailable() -> web.Response:
    why = "backstay cannot reach its state just now. Open the link again in a moment."
    return _notice("That did not go through", why, 503)


def reached() -> web.Response:
    return _notice("Links work", "This device reaches backstay, so you can decide calls from it.")


def _notice(title: str, text: str, status: int = 200) -> web.Response:
    return _page(title, f"<p>{text}</p>", status)


def _page(title: str, content: str, status: int = 200) -> web.Response:
    text = f"""<!doctype html>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta name=robots content=noindex>
<meta name=format-detection content="telephone=no, email=no, address=no">
<title>{title} - backstay</title>
<style>{_STYLE}</style>
<main>
<p class=brand>backstay</p>
<h1>{title}</h1>
{content}
</main>
</html>"""
    return web.Response(text=text, status=status, content_type="text/html", headers=_HEADERS)


def _revealed(text: str, *, multiline: bool = False) -> str:
    def spelled(found: re.Match[str]) -> str:
        shown = printable(found[0])
        return shown if shown == found[0] else f"<mark>{shown}</mark>"

    html = _MAY_HIDE.sub(spelled, escape(text))
    return html if multiline else html.replace("\n", r"<mark>\n</mark>")
