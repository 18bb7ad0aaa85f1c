"""A company's network: an egress proxy and a private certificate authority."""

import base64
import ssl
from unittest.mock import Mock

import pytest
import trustme

from proxy.simulator import Simulator
from tests.support.formats import CHAT
from tests.support.hops import Tarpit, egress_proxy
from tests.support.rig import FROM_A, FROM_B, KEY_A, results


@pytest.fixture
async def private(tmp_path):
    """The URL of a provider under a private CA, and that CA's file."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with Simulator("A").serving(ssl=context) as simulator:
        yield {"base_url": simulator.url, "ca_file": str(tmp_path / "ca.pem")}


async def test_a_private_ca_is_trusted_only_when_named(start, private, monkeypatch):
    unnamed = {"base_url": private["base_url"]}
    proxy = await start(provider_a=unnamed)
    assert (await proxy.ask(CHAT)).text == FROM_B
    assert "set ca_file" in (await proxy.turn())["attempts"][0]["error"]
    assert (await (await start(provider_a=private)).ask(CHAT)).text == FROM_A
    monkeypatch.setenv("SSL_CERT_FILE", private["ca_file"])
    assert (await (await start(provider_a=unnamed)).ask(CHAT)).text == FROM_A


async def test_providers_share_one_reading_of_the_authorities_but_no_private_ca(
    start, private, monkeypatch
):
    monkeypatch.setattr(
        ssl, "create_default_context", made := Mock(wraps=ssl.create_default_context)
    )
    unnamed = {"base_url": private["base_url"]}
    await start(provider_a=unnamed, provider_b=unnamed)
    assert made.call_count == 1
    proxy = await start(provider_a=unnamed, provider_b=private)
    await proxy.ask(CHAT)
    assert results(await proxy.turn())[-1] == ("b", "ok")


async def test_a_providers_own_proxy_gets_its_password_and_not_the_key(start, private):
    async with egress_proxy(seen := []) as url:
        proxy = await start(provider_a={**private, "proxy": url.replace("//", "//me:p%40ss@")})
        assert (await proxy.ask(CHAT)).text == FROM_A
    assert base64.b64encode(b"me:p@ss").decode() in seen[0]
    assert KEY_A not in seen[0]


@pytest.mark.parametrize(
    ("no_proxy", "tunnels"), [("x.example", 1), ("x.example, 127.0.0.1", 0), ("127.0.0.0/8", 0)]
)
async def test_the_proxy_variables_apply(start, private, monkeypatch, no_proxy, tunnels):
    async with egress_proxy(seen := []) as url:
        monkeypatch.setenv("HTTPS_PROXY", url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert (await (await start(provider_a=private)).ask(CHAT)).text == FROM_A
    assert len(seen) == tunnels


async def test_a_handshake_that_hangs_is_a_timeout(start):
    async with Tarpit().serving() as url:
        slow = {"timeouts": {"connect": 0.1}}
        proxy = await start(provider_a={"base_url": url}, target_a=slow, retry={"attempts": 2})
        await proxy.ask(CHAT)
    assert results(await proxy.turn()) == [("a", "timeout"), ("b", "ok")]
