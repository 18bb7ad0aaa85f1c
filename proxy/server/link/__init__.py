"""The page that a message links to, where one held call is allowed once or denied.

The secret in the link is the only authority, so the guards on Host and Origin do not apply: a page
that does not know it can do nothing here.
"""

import asyncio
import hmac
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from proxy.approvals.pending import PendingApprovals
from proxy.config import Config
from proxy.config.secrets import secrets_of
from proxy.core.approval import BY_LINK, Approval, Decision, Ruling, link_digest
from proxy.core.clock import Clock
from proxy.core.failure import ProxyError
from proxy.notify.wording import LINK_PATH
from proxy.server.link import pages
from proxy.store import StoreError

_TOKEN = re.compile("(?P<id>[0-9a-f]{12})(?P<secret>[0-9a-f]{32})")
_LONGEST_FORM = 256


class LinkPage:
    def __init__(self, config: Config, approvals: PendingApprovals, clock: Clock) -> None:
        self._approvals, self._clock = approvals, clock
        self._secrets = secrets_of(config) if config.public_url else []
        # A gateway may or may not take its own prefix off.
        prefix = unquote(urlsplit(config.public_url or "").path)
        self._prefixes = {"", prefix.lstrip("/")} if config.public_url else set()

    def routes(self) -> list[web.RouteDef]:
        paths = (f"{prefix}{LINK_PATH}{{token}}" for prefix in ("", "/{prefix:.+}"))
        return [route(path, self._serve) for path in paths for route in (web.get, web.post)]

    async def _serve(self, http: web.Request) -> web.Response:
        token = http.match_info["token"]
        if http.match_info.get("prefix", "") not in self._prefixes:
            return pages.dead()
        if token == "test":
            return pages.reached()
        try:
            if (approval := await self._opened_by(token)) is None:
                return pages.dead()
            if http.method != "POST":
                return await self._question(approval, masked=True)
            return await self._act(approval, await _choice(http))
        except StoreError:
            return pages.unavailable()
        except ProxyError as error:  # Someone else was first, or its replica cannot store it.
            return pages.unavailable() if error.status >= 500 else pages.dead()

    async def _opened_by(self, token: str) -> Approval | None:
        if (parts := _TOKEN.fullmatch(token)) is None:
            return None
        approval = await self._approvals.find(parts["id"])
        if approval is None or approval.expires_at <= self._clock():
            return None
        is_its_link = hmac.compare_digest(link_digest(parts["secret"]), approval.link_digest)
        return approval if is_its_link else None

    async def _act(self, approval: Approval, choice: str | None) -> web.Response:
        if choice == pages.UNMASK:
            return await self._question(approval, masked=False)
        if choice not in (Decision.ONCE, Decision.DENY):
            return pages.unclear()
        decision = Decision(str(choice))
        await self._approvals.decide(Ruling(approval.id, decision, None, BY_LINK))
        return pages.decided(decision)

    async def _question(self, approval: Approval, *, masked: bool) -> web.Response:
        left, secrets = approval.expires_at - self._clock(), [*self._secrets, *approval.secrets]
        # In a thread, since a command may have a million characters.
        return await asyncio.to_thread(pages.question, approval, left, secrets, masked=masked)


async def _choice(http: web.Request) -> str | None:
    try:
        form = await http.clone(client_max_size=_LONGEST_FORM).read()
    except (web.HTTPRequestEntityTooLarge, web.RequestPayloadError, HttpProcessingError):
        return None
    return dict(parse_qsl(form.decode(errors="replace"))).get("decision")
