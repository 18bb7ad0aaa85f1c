"""Microsoft Entra's tokens, through azure-identity."""

import time

from proxy.config import Provider
from proxy.transport.auth.cache import Credential, SignInError, in_thread


class Source:
    def __init__(self, provider: Provider) -> None:
        is_foundry = ".services.ai.azure." in provider.base_url
        self._scope = f"https://{'ai' if is_foundry else 'cognitiveservices'}.azure.com/.default"

    async def fetch(self, afresh: bool) -> Credential:
        return await in_thread(self._fetch)

    def _fetch(self) -> Credential:
        from azure.core.exceptions import ClientAuthenticationError
        from azure.identity import DefaultAzureCredential

        try:
            with DefaultAzureCredential() as chain:
                token = chain.get_token(self._scope)
        except ClientAuthenticationError as error:
            # It lists each way that it tried. Entra's own refusals have a code.
            refusal = next((it for it in str(error).splitlines() if "AADSTS" in it), None)
            raise SignInError(
                f"Entra refused the credentials: {refusal}"
                if refusal
                else "no Azure credentials work here; run `az login`, or set AZURE_CLIENT_ID"
            ) from None
        return Credential(token.expires_on - time.time(), token.token)
