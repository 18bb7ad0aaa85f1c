"""Stand-ins for chat services and a mail server, which keep what Apprise really sent."""

import asyncio
import email.policy
import re
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

from proxy.simulator import Answer, Call, Reply
from tests.support.servers import eventually

SHELL = {"presets": ["shell"]}
PUBLIC = "https://phone.example"
LINK = re.compile(r"/approve/[0-9a-f]{44}")


def runs(command="rm -rf build", tool="bash"):
    return Reply(Answer(calls=[Call(tool, {"command": command}, "call_held")]))


class Inbox:
    """A path's first part names a service. `slow` answers only once `open` is set."""

    host: str

    def __init__(self):
        self.got, self.statuses, self.open = defaultdict(list), {}, asyncio.Event()
        self.app = web.Application()
        self.app.router.add_post("/{path:.*}", self._receive)

    def entry(self, name="phone", **settings):
        patience = "?rto=600" * (name == "slow")  # Else Apprise would give up and send it again.
        return {"url": f"json://{self.host}/{name}/token-0123456789abcdef{patience}", **settings}

    async def until(self, condition):
        async def check():
            return condition()

        await eventually(check)

    async def payload(self, name, count=1):
        await self.until(lambda: len(self.got[name]) >= count)
        return self.got[name][count - 1]

    async def text(self, count=1, name="phone"):
        return (await self.payload(name, count))["message"]

    async def link(self, count=1):
        return LINK.search(await self.text(count))[0]

    @asynccontextmanager
    async def mail(self):
        async with await asyncio.start_server(self._receive_mail, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            yield f"mailto://127.0.0.1:{port}?from=backstay@example.com&to=ops@example.com"

    async def _receive(self, request):
        name = request.match_info["path"].partition("/")[0] or "ntfy"
        if status := self.statuses.get(name):
            return web.Response(status=status)
        self.got[name].append(await request.json())
        if name == "slow":
            await self.open.wait()
        return web.Response(text="ok")

    async def _receive_mail(self, reader, writer):
        writer.write(b"220 ready\r\n")
        while line := await reader.readline():
            if line.upper().startswith(b"DATA"):
                writer.write(b"354 go on\r\n")
                data = (await reader.readuntil(b"\r\n.\r\n"))[:-3].replace(b"\n..", b"\n.")
                self.got["mail"].append(email.message_from_bytes(data, policy=email.policy.default))
            writer.write(b"250 ok\r\n")
        writer.close()
