"""Dummy credentials that each cloud's library takes to a simulator, which then demands them.

The libraries block, so in a test's own loop call them through `asyncio.to_thread`.
"""

import json
import ssl
from contextlib import asynccontextmanager
from functools import cache

import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

KEY_ID, SECRET = "AKIASIMULATED", "simulated-secret"
PROJECT = "simulated-project"


def aws(simulator, monkeypatch, folder=None, *, role=False):
    """Keys in the environment, or with `role` a profile in `folder` that gets keys from STS."""
    simulator.aws_keys[KEY_ID] = SECRET
    region = simulator.aws_region
    _set(monkeypatch, AWS_REGION=region, AWS_DEFAULT_REGION=region)
    _set(monkeypatch, AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
    if role:
        (file := folder / "aws-config").write_text(
            "[default]\nrole_arn = arn:aws:iam::123456789012:role/simulated\n"
            "source_profile = keys\n"
            f"[profile keys]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
        )
        _set(monkeypatch, AWS_CONFIG_FILE=file, AWS_ENDPOINT_URL_STS=simulator.url)
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def google(simulator, monkeypatch, folder, *, user=False):
    """A service account's file, or a user's. Returns its path.

    google-auth ignores the address in a user's file, so that kind works in this process alone.
    """
    simulator.checks_tokens = True
    address = f"{simulator.url}/token"
    if user:
        monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", address)
        account = dict.fromkeys(("client_id", "client_secret", "refresh_token"), SECRET)
        account |= {"type": "authorized_user", "quota_project_id": PROJECT}
    else:
        account = {"type": "service_account", "project_id": PROJECT, "private_key": _private_key()}
        account |= {"client_email": "simulated@example.com", "token_uri": address}
    (file := folder / "google.json").write_text(json.dumps(account))
    _set(monkeypatch, GOOGLE_APPLICATION_CREDENTIALS=file, GOOGLE_CLOUD_PROJECT=PROJECT)
    return file


@asynccontextmanager
async def azure(simulator, monkeypatch, folder):
    """A client secret. Entra needs TLS, so the simulator has a second port inside the block."""
    simulator.checks_tokens = True
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(file := folder / "entra.pem")
    async with simulator.listening(ssl=context) as url:
        _set(monkeypatch, AZURE_AUTHORITY_HOST=url, REQUESTS_CA_BUNDLE=file, SSL_CERT_FILE=file)
        # For any other tenant, the library first asks Microsoft whether it knows the host.
        _set(monkeypatch, AZURE_TENANT_ID="adfs", AZURE_CLIENT_ID="id", AZURE_CLIENT_SECRET=SECRET)
        yield


def _set(monkeypatch, **variables):
    """A library that still turns to its real service meets a closed port on loopback."""
    fence = {"HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1,localhost"}
    for name, value in (fence | variables).items():
        monkeypatch.setenv(name, str(value))


@cache
def _private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()
