"""A real OpenID provider as a child process, and signing on to the proxy without a browser."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from tests.support.rig import TOKEN
from tests.support.servers import free_port

SECRET = "the-client+secret/0123456789"
ROLES = {"staff": "viewer", "on-call": "approver", "platform": "admin"}


class Provider:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def admin(self, **changes):
        """The config's `admin` block."""
        client = {"client_id": "backstay", "client_secret": SECRET}
        oidc = {"issuer": f"{self.url}/o", **client, "roles": ROLES, **changes}
        return {"token": TOKEN, "oidc": oidc}

    async def tell(self, what, **query):
        async with aiohttp.request("GET", f"{self.url}/{what}", params=query) as response:
            assert response.status == 200

    async def answer(self, proxy, person):
        """What the console would send to finish the sign-on of a person who has logged in."""
        address = f"{proxy.url}/console"
        await self.tell("register", address=address)
        async with proxy.http.post(f"{address}/sign-on/start", json={"address": address}) as reply:
            begun = await reply.json()
        jar = aiohttp.CookieJar(unsafe=True)
        async with aiohttp.ClientSession(cookie_jar=jar) as browser:
            await (await browser.get(f"{self.url}/login")).read()
            form = {"username": person, "password": "password"}
            form["csrfmiddlewaretoken"] = next(it.value for it in jar if it.key == "csrftoken")
            await browser.post(f"{self.url}/login", data=form, allow_redirects=False)
            back = await browser.get(URL(begun["url"], encoded=True), allow_redirects=False)
        query = URL(back.headers["location"]).query
        return {**query, "address": address, "attempt": begun["attempt"]}

    async def sign_on(self, proxy, person):
        """The headers with which that person calls."""
        status, body = await finish(proxy, await self.answer(proxy, person))
        assert status == 200, body
        return {"authorization": f"Bearer {body['token']}"}


async def finish(proxy, answer):
    async with proxy.http.post(f"{proxy.url}/console/sign-on/finish", json=answer) as response:
        return response.status, await response.json()


@contextmanager
def running(folder):
    pytest.importorskip("oauth2_provider", reason="django-oauth-toolkit is not installed")
    port, script = free_port(), Path(__file__).with_name("oidc_provider.py")
    command = (sys.executable, "-I", script, str(port), SECRET)
    with subprocess.Popen(command, cwd=folder, env={}) as child:
        try:
            while not _is_listening(port):
                assert child.poll() is None, "the provider exited"
                time.sleep(0.02)
            yield Provider(port)
        finally:
            child.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
