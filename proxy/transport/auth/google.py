"""Google's default credentials, through google-auth."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from proxy.config import Provider
from proxy.transport.auth.cache import LONGEST_FETCH, Credential, SignInError, in_thread

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_USUAL_LIFETIME = 3600.0


class Source:
    def __init__(self, provider: Provider) -> None:
        self._file = provider.credentials_file

    async def fetch(self, afresh: bool) -> Credential:
        return await in_thread(self._fetch)

    def _fetch(self) -> Credential:
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        try:
            found = self._find()
            found.refresh(partial(Request(), timeout=LONGEST_FETCH))
        except exceptions.DefaultCredentialsError:
            raise SignInError(
                "credentials_file is not a file of Google credentials"
                if self._file
                else "no Google credentials were found; run `gcloud auth application-default login`"
            ) from None
        except exceptions.RefreshError as error:
            why = f"Google refused the credentials, which may have expired: {error.args[0]}"
            raise SignInError(why) from None
        left = (
            found.expiry and (found.expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
        )
        billed = {"x-goog-user-project": found.quota_project_id} if found.quota_project_id else {}
        return Credential(left or _USUAL_LIFETIME, found.token, billed)

    def _find(self) -> Any:
        import google.auth

        if self._file:
            return google.auth.load_credentials_from_file(str(self._file), _SCOPES)[0]  # type: ignore[no-untyped-call]
        return google.auth.default(_SCOPES)[0]
