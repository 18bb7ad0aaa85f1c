import asyncio
import re
from contextlib import asynccontextmanager

import aiohttp

from tests.support.process import COMMAND, backstay, environment
from tests.support.servers import eventually


@asynccontextmanager
async def staying(folder):
    """Yields all that the demo has said by the time its traffic begins."""
    demo = await asyncio.create_subprocess_exec(
        *COMMAND,
        *("demo", "--stay", "--listen", "127.0.0.1:0"),
        env=environment(folder),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        yield (await demo.stdout.readuntil(b"Ctrl-C")).decode()
    finally:
        demo.kill()
        await demo.wait()


async def test_a_demo_that_stays_tells_how_to_open_a_console_with_something_in_it(tmp_path):
    async with staying(tmp_path) as said, aiohttp.ClientSession(raise_for_status=True) as http:
        url, token = re.search(r"at (\S+)/console\n.* token (\w+)", said).groups()

        async def listed(path):
            headers = {"authorization": f"Bearer {token}"}
            response = await http.get(f"{url}/admin/{path}", headers=headers)
            return (await response.json())["data"]

        assert (await http.get(f"{url}/console")).content_type == "text/html"
        (held,) = await eventually(lambda: listed("approvals"))
        assert held["command"] == "git push --force origin main"
        assert (await eventually(lambda: listed("usage?client=support")))[0]["usd"] > 0
        assert "`backstay status`" in said
        assert f"at {url}:" in (await backstay("status", folder=tmp_path)).out


async def test_a_demo_beside_a_running_proxy_leaves_the_commands_to_that_proxy(launch, tmp_path):
    proxy = await launch()
    async with staying(tmp_path) as said:
        assert f"at {proxy.url}:" in (await backstay("status", folder=tmp_path)).out
        url = re.search(r"`backstay status --url (\S+)`", said)[1]
        assert "coding" in (await backstay("status", "--url", url, folder=tmp_path)).out
