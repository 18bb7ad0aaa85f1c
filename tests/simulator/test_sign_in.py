"""Each cloud's library signs in at the simulator, which then knows its credentials."""

import asyncio
from contextlib import closing

import aiohttp
import boto3
import google.auth
import pytest
from azure.identity import EnvironmentCredential
from botocore.config import Config
from botocore.exceptions import ClientError
from google.auth.transport.requests import Request
from yarl import URL

from tests.support import sign_in


async def converse(sim, session=None, **options):
    def ask():
        client = (session or boto3.Session()).client(
            "bedrock-runtime", endpoint_url=sim.url, **options
        )
        with closing(client):
            return client.converse(modelId="a:b/c")["stopReason"]

    return await asyncio.to_thread(ask)


async def status(sim, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.request("POST", f"{sim.url}/messages", json={}, headers=headers) as reply:
        return reply.status


async def lasts_until_revoked(sim, token):
    before = await status(sim, token), await status(sim, "other")
    sim.revoke()
    return (*before, await status(sim, token)) == (200, 401, 401)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"aws_access_key_id": "AKIAOTHER", "aws_secret_access_key": "x"}, "UnrecognizedClient"),
        ({"aws_access_key_id": sign_in.KEY_ID, "aws_secret_access_key": "x"}, "a%253Ab%252Fc"),
        ({"region_name": "eu-west-1"}, "valid region"),
    ],
)
async def test_a_wrong_signature_is_refused(sim, monkeypatch, options, words):
    sign_in.aws(sim, monkeypatch)
    assert await converse(sim) == "end_turn"
    with pytest.raises(ClientError, match=words):
        await converse(sim, **options)


async def test_a_signature_covers_the_body_and_the_session_token(sim, monkeypatch, tmp_path):
    sign_in.aws(sim, monkeypatch, tmp_path, role=True)
    await converse(sim)
    [seen] = sim.requests

    async def again(body, **headers):
        kept = {name: it for name, it in seen.headers.items() if name != "Content-Length"}
        address = URL(sim.url + seen.raw_path, encoded=True)
        async with aiohttp.request("POST", address, data=body, headers=kept | headers) as reply:
            return reply.status

    assert await again(seen.body) == 200
    assert await again(seen.body + b" ") == 403
    assert await again(seen.body, **{"X-Amz-Security-Token": "other"}) == 403


async def test_a_role_lasts_until_it_is_revoked(sim, monkeypatch, tmp_path):
    sign_in.aws(sim, monkeypatch, tmp_path, role=True)
    session = boto3.Session()
    assert await converse(sim, session) == "end_turn"

    sim.revoke()

    with pytest.raises(ClientError, match="ExpiredTokenException"):
        await converse(sim, session, config=Config(retries={"total_max_attempts": 1}))
    assert [seen.json["Action"] for seen in sim.sign_ins] == ["AssumeRole"]
    sim.aws_keys[sign_in.KEY_ID] = "changed"
    with pytest.raises(ClientError, match="AssumeRole operation: The request signature"):
        await converse(sim)


@pytest.mark.parametrize("user", [False, True], ids=["service account", "user"])
async def test_google_gives_a_token(sim, monkeypatch, tmp_path, user):
    sign_in.google(sim, monkeypatch, tmp_path, user=user)
    sim.token_lifetime = 60
    credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])

    await asyncio.to_thread(credentials.refresh, Request())

    assert credentials.expired, "google-auth takes a token this near its end for expired"
    assert await lasts_until_revoked(sim, credentials.token)
    assert len(sim.sign_ins) == 1


async def test_entra_gives_a_token(sim, monkeypatch, tmp_path):
    scope = "https://cognitiveservices.azure.com/.default"
    async with sign_in.azure(sim, monkeypatch, tmp_path):
        with EnvironmentCredential() as credential:
            token = await asyncio.to_thread(credential.get_token, scope)

    assert await lasts_until_revoked(sim, token.token)
    assert [seen.json["scope"] for seen in sim.sign_ins] == [scope]
