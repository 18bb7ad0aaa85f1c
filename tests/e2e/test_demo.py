import asyncio
import re

import aiohttp

from tests.support.process import COMMAND, environment
from tests.support.servers import eventually


async def test_a_demo_that_stays_tells_how_to_open_a_console_with_something_in_it(tmp_path):
    demo = await asyncio.create_subprocess_exec(
        *COMMAND,
        *("demo", "--stay", "--listen", "127.0.0.1:0"),
        env=environment(tmp_path),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        said = (await demo.stdout.readuntil(b"Ctrl-C")).decode()
        url, token = re.search(r"at (\S+)/console\n.* token (\w+)", said).groups()
        async with aiohttp.ClientSession(raise_for_status=True) as http:

            async def listed(path):
                headers = {"authorization": f"Bearer {token}"}
                response = await http.get(f"{url}/admin/{path}", headers=headers)
                return (await response.json())["data"]

            assert (await http.get(f"{url}/console")).content_type == "text/html"
            (held,) = await eventually(lambda: listed("approvals"))
            assert held["command"] == "git push --force origin main"
            assert (await eventually(lambda: listed("usage?client=support")))[0]["usd"] > 0
    finally:
        demo.kill()
        await demo.wait()
