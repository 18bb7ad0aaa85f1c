"""AWS's credential chain and signatures, through botocore."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from proxy.config import Provider
from proxy.transport.auth.cache import Credential, SignInError, in_thread

_LIFETIME = 300.0
"""botocore renews what has under ten minutes left, so what it gives lasts at least this long."""
_WORDS = {
    "CredentialRetrievalError": "AWS's credential_process or container endpoint failed",
    **dict.fromkeys(
        ("TokenRetrievalError", "UnauthorizedSSOTokenError", "SSOTokenLoadError"),
        "the AWS sign-in has expired; run `aws sso login`",
    ),
}
"""By the error's class. The first would otherwise quote a program's output."""


class Source:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._chain: Any = None

    async def fetch(self, afresh: bool) -> Credential:
        try:
            return await in_thread(partial(self._fetch, afresh))
        except Exception as error:
            if words := _WORDS.get(type(error).__name__):
                raise SignInError(words) from None
            raise

    def _fetch(self, afresh: bool) -> Credential:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import RefreshableCredentials

        # Keys that botocore does not renew may be in a file that another program does.
        if afresh or not isinstance(self._chain, RefreshableCredentials):
            self._chain = self._find()
        signer = SigV4Auth(self._chain.get_frozen_credentials(), "bedrock", self._provider.region)

        def sign(method: str, url: str, body: bytes) -> Mapping[str, str]:
            signer.add_auth(request := AWSRequest(method, url, data=body))
            return {name.lower(): value for name, value in request.headers.items()}

        return Credential(_LIFETIME, sign=sign)

    def _find(self) -> Any:
        from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
        from botocore.session import Session

        session = Session(profile=self._provider.profile)
        if (found := session.get_credentials()) is None:
            raise SignInError(
                "no AWS credentials were found; sign in, or set `profile` or `api_key`"
            )
        if not (role := self._provider.role_arn):
            return found
        client = partial(session.create_client, region_name=self._provider.region)
        fetcher = AssumeRoleCredentialFetcher(client, found, role, {"RoleSessionName": "backstay"})
        return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
