"""Who is signed on. The store knows, so every replica agrees, and it never sees their tokens."""

import hmac
import secrets

import msgspec
from msgspec import Struct

from proxy.config.admin import Oidc
from proxy.core.failure import ProxyError
from proxy.core.kept import SIGN_ON, Kept
from proxy.server.admin.tokens import Operator
from proxy.store import Store, StoreError

TOKEN_PREFIX = "bsp_"
_LARGEST_RECORD = 4 * 1024 * 1024


class Person(Struct, frozen=True):
    name: str
    subject: str
    """The provider's own id for them, which outlasts a change of name."""
    groups: list[str]
    """Kept in place of a role, so that a reload applies to those who are signed in."""


class _Record(Struct):
    person: Person
    since: float


class People:
    def __init__(self, settings: Oidc, store: Store) -> None:
        self.settings, self._store = settings, store

    async def sign_in(self, person: Person) -> str:
        """Returns the token that stands for them."""
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        entry = Kept(msgspec.json.encode(_Record(person, self._store.now())))
        await self._store.keep(None, {self._key(token): entry}, self.settings.expires_after)
        if await self._find(token) is None:
            raise StoreError("The store has no room to keep a sign-on.")
        return token

    async def identify(self, token: str) -> Operator:
        record = await self._find(token)
        if record is None or self._store.now() >= record.since + self.settings.expires_after:
            raise _ended("Your sign-on has ended. Sign in again.")
        if (role := self.settings.role_of(record.person.groups)) is None:
            raise _ended("You were signed out: none of your groups has a role any more.")
        return Operator(record.person.name, role)

    async def sign_out(self, token: str) -> None:
        await self._store.renew([self._key(token)], 0)  # Unlike `keep`, a full Redis takes it.
        await self._store.keep(None, {}, 0)  # Waits for the disk.

    def derive(self, *parts: str) -> str:
        """A secret that all replicas work out alike, until the provider or the client changes."""
        settings = self.settings
        message = ascii((settings.issuer, settings.client_id, *parts)).encode()
        return hmac.digest(
            settings.client_secret.get_secret_value().encode(), message, "sha256"
        ).hex()

    async def _find(self, token: str) -> _Record | None:
        key = self._key(token)
        entry = (await self._store.kept([key], _LARGEST_RECORD)).get(key)
        return msgspec.json.decode(entry.item, type=_Record) if entry else None

    def _key(self, token: str) -> str:
        return SIGN_ON + self.derive("token", token)


def _ended(message: str) -> ProxyError:
    return ProxyError(401, "signed_out", message, headers={"www-authenticate": "Bearer"})
