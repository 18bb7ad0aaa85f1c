"""The clients, and making clients and keys at run time."""

import asyncio
import json
import re
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace
from pydantic import ValidationError

from proxy.config.admin import Role
from proxy.config.clients import Budget, ClientBudget, ClientLimits, ClientName, ClientSettings
from proxy.config.errors import Problem
from proxy.config.explain import explain
from proxy.config.fields import Section
from proxy.config.keys import KEY_FORM, digest_of, new_key
from proxy.core import periods
from proxy.core.admin import Page
from proxy.core.clients import BudgetView, ClientStanding, KeyView, NewKey, Removed
from proxy.core.failure import ProxyError, bad_request
from proxy.server.admin.operations import NEXT, AdminRequest, NoParams, Operation, Paging
from proxy.server.admin.sessions import no_client
from proxy.server.outlook import Outlook
from proxy.store import Store
from proxy.store.clients import Clients
from proxy.store.records import ClientEntry, StoredClient, StoredKey

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_NOT_IN_A_PATH = re.compile(r"/|^\.+$|^\s|\s$")
_BLOCKS: dict[str, type[Section]] = {
    "limits": ClientLimits,
    "budget": ClientBudget,
    "session_budget": Budget,
}

_Block = Annotated[dict[str, Any], Meta(description="As under `clients` in the config.")]


class ClientFilter(Paging):
    cursor: Annotated[str, NEXT] = ""
    search: Annotated[str, Meta(description="A part of the name, in any case.")] = ""


class KeyPaging(Paging):
    cursor: Annotated[str, NEXT, Meta(pattern=r"^([0-9]{1,20}\.[0-9]{1,20}-[0-9a-f]+)?$")] = ""


class ClientChange(Struct, forbid_unknown_fields=True):
    routes: list[str] | str | UnsetType | None = UNSET
    limits: _Block | UnsetType | None = UNSET
    budget: _Block | UnsetType | None = UNSET
    session_budget: _Block | UnsetType | None = UNSET


class NewClient(ClientChange, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=128)]


class KeyTerms(Struct, forbid_unknown_fields=True):
    expires_at: Annotated[
        float | str | None, Meta(description="Unix seconds, or ISO 8601 (UTC by default).")
    ] = None


class _AsInTheFile(Section):
    clients: dict[ClientName, ClientSettings]


@dataclass(frozen=True, slots=True)
class ClientsApi:
    store: Store
    outlook: Outlook

    def operations(self) -> list[Operation]:
        one = "/admin/clients/{name}"
        return [
            Operation("GET", "/admin/clients", self.list_clients, ClientFilter),
            Operation("POST", "/admin/clients", self.create_client, NewClient),
            Operation("GET", one, self.show_client),
            Operation("PATCH", one, self.change_client, ClientChange),
            Operation("DELETE", one, self.delete_client),
            Operation("GET", f"{one}/keys", self.list_keys, KeyPaging, open_to=Role.ADMIN),
            Operation("POST", f"{one}/keys", self.create_key, KeyTerms),
            Operation("DELETE", f"{one}/keys/{{key}}", self.revoke_key),
        ]

    @property
    def _clients(self) -> Clients:
        return self.store.clients

    async def list_clients(self, request: AdminRequest[ClientFilter]) -> Page[ClientStanding]:
        """The file's clients in its order, then those made at run time, by name."""
        await self.store.client_records.refresh()
        wanted, in_file, names = request.params, self._clients.config.clients, [*self._clients]
        if wanted.cursor in in_file:
            names = names[names.index(wanted.cursor) + 1 :]
        elif wanted.cursor:
            names = [it for it in names[len(in_file) :] if it > wanted.cursor]
        names = [it for it in names if wanted.search.lower() in it.lower()]
        last = names[wanted.limit - 1] if len(names) > wanted.limit else None
        return Page(await self._standings(names[: wanted.limit]), last)

    async def show_client(self, request: AdminRequest[NoParams]) -> ClientStanding:
        """One client."""
        await self.store.client_records.refresh()
        return await self._standing(request.id)

    async def create_client(self, request: AdminRequest[NewClient]) -> ClientStanding:
        """Make a client. It has no key yet."""
        name = request.params.name
        if _NOT_IN_A_PATH.search(name):
            raise bad_request("`name` cannot hold a slash, be only dots, or have space around it.")
        if KEY_FORM.search(name):
            raise bad_request("`name` holds a key, and names are stored and shown.")

        def created() -> StoredClient:
            if name in self._clients or name in self._clients.stored:
                raise ProxyError(409, "client_exists", "A client already has this name.")
            return StoredClient(name, secrets.token_hex(8), 0, self._settings(name, request.params))

        await self._save(created)
        return await self._standing(name)

    async def change_client(self, request: AdminRequest[ClientChange]) -> ClientStanding:
        """Change what is given, within blocks too. Null removes a setting."""

        def changed() -> StoredClient:
            old = self._changeable(request.id)
            return replace(old, settings=self._settings(old.name, request.params, old.settings))

        await self._save(changed)
        return await self._standing(request.id)

    async def delete_client(self, request: AdminRequest[NoParams]) -> Removed:
        """Delete a client, revoke its keys and end its requests. Its usage stays."""
        deleting = self._save(lambda: replace(self._stored(request.id), settings=None))
        return Removed(request.id, await self.outlook.ended_by(deleting))

    async def list_keys(self, request: AdminRequest[KeyPaging]) -> Page[KeyView]:
        """A client's keys that were made at run time and are not revoked, the oldest first."""
        await self.store.client_records.refresh()
        if request.id not in self._clients.stored and request.id in self._clients:
            return Page([], None)
        keys, paging = self._clients.keys_of(self._stored(request.id)), request.params
        if paging.cursor:
            at, _, key_id = paging.cursor.partition("-")
            keys = [it for it in keys if (it.created_at, it.id) > (float(at), key_id)]
        more, keys = len(keys) > paging.limit, keys[: paging.limit]
        used = await self.store.client_records.last_use([it.id for it in keys])
        cursor = f"{float(keys[-1].created_at)!r}-{keys[-1].id}" if more else None
        return Page([self._key_view(it, used.get(it.id)) for it in keys], cursor)

    async def create_key(self, request: AdminRequest[KeyTerms]) -> NewKey:
        """Give a client another key. Only this answer ever has it."""
        await self._begin_change()
        client, now = self._changeable(request.id), self.store.now()
        expires_at, secret = _expiry(request.params.expires_at, now), new_key()
        key_id, by = secrets.token_hex(8), request.operator.name
        key = StoredKey(key_id, client.name, client.id, digest_of(secret), now, by, expires_at)
        request.noted["key_id"] = key.id
        await self.store.client_records.save([key])
        return NewKey(**asdict(self._key_view(key, None)), key=secret)

    async def revoke_key(self, request: AdminRequest[NoParams]) -> Removed:
        """Revoke a key, and end its requests. Doing it again changes nothing."""
        await self.store.client_records.refresh()
        client = self._stored(request.id)
        key = self._clients.key_with_id(request.http.match_info["key"])
        if key is None or key.owner != client.id:
            raise ProxyError(404, "key_not_found", "This client has no key with this id.")
        request.noted["key_id"] = key.id
        # Saved even if it is revoked already, since the last try may not have reached the disk.
        revoking = self.store.client_records.save([key.as_revoked()])
        return Removed(key.id, await self.outlook.ended_by(revoking))

    async def _begin_change(self) -> None:
        if not self._clients.config.requires_keys:
            message = "The config does not require keys. Set `require_keys: true`, and reload."
            raise ProxyError(409, "keys_not_required", message)
        await self.store.client_records.refresh()

    async def _save(self, make: Callable[[], StoredClient]) -> None:
        """It is made afresh if another replica has changed that client meanwhile."""
        while True:
            await self._begin_change()
            client = make()
            before = self._clients.version_of(client.slot)
            # By the clock, so that it also outranks the changes that Redis may have lost.
            client = replace(client, version=max(before + 1, int(self.store.now() * 1000)))
            keys = self._clients.keys_of(client) if client.settings is None else []
            entries: list[ClientEntry] = [client, *(it.as_revoked() for it in keys)]
            if await self.store.client_records.save(entries, before):
                return

    def _stored(self, name: str) -> StoredClient:
        """Even one that the file's hides, so that it can be cleared away."""
        if client := self._clients.stored.get(name):
            return client
        raise _read_only() if name in self._clients else no_client()

    def _changeable(self, name: str) -> StoredClient:
        if name in self._clients.config.clients:
            raise _read_only()
        return self._stored(name)

    def _settings(self, name: str, change: ClientChange, before: str | None = None) -> str:
        given = msgspec.to_builtins(change)
        given.pop("name", None)
        data = _merged(json.loads(before or "{}"), given)
        try:
            settings = _AsInTheFile.model_validate({"clients": {name: data}}).clients[name]
        except ValidationError as error:
            raise _invalid(explain(error)) from None
        if problems := [*self._clients.config.problems_with(name, settings)]:
            raise _invalid(problems)
        return settings.model_dump_json(exclude_defaults=True)

    async def _standing(self, name: str) -> ClientStanding:
        if name not in self._clients:
            raise no_client()
        return (await self._standings([name]))[0]

    async def _standings(self, names: list[str]) -> list[ClientStanding]:
        found = [(name, self._clients[name]) for name in names]
        stopped = set(await self.store.stopped_clients())
        budgets = await asyncio.gather(*(self._budget(*each) for each in found))
        return [
            self._view(name, settings, budget, stopped=name in stopped)
            for (name, settings), budget in zip(found, budgets, strict=True)
        ]

    async def _budget(self, name: str, settings: ClientSettings) -> BudgetView | None:
        if (budget := settings.budget) is None:
            return None
        spent = await self.store.ledger.spent(name, budget.per)
        ends = periods.resets_at(budget.per, self.store.now())
        return BudgetView(budget.usd, budget.per, spent, ends, budget.when_spent)

    def _view(
        self, name: str, settings: ClientSettings, budget: BudgetView | None, *, stopped: bool
    ) -> ClientStanding:
        clients, cap = self._clients, settings.session_budget
        in_file, stored = name in clients.config.clients, clients.stored.get(name)
        keys = clients.keys_of(stored) if stored else []
        return ClientStanding(
            name,
            stopped,
            budget,
            source="file" if in_file else "api",
            routes=[*settings.routes] if settings.routes else None,
            limits=settings.limits.model_dump(exclude_none=True),
            session_budget=cap.model_dump() if cap else None,
            keys=1 if in_file else sum(map(clients.works, keys)),
            hides_stored=in_file and stored is not None,
        )

    def _key_view(self, key: StoredKey, used_at: float | None) -> KeyView:
        expired = key.has_expired(self.store.now())
        return KeyView(
            key.id, key.client, key.created_at, key.created_by, key.expires_at, expired, used_at
        )


def _merged(old: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    """JSON Merge Patch, as deep as a client's settings go."""
    merged = dict(old)
    for name, value in change.items():
        if isinstance(value, dict):
            block = merged.get(name, {}) | value
            known = _BLOCKS[name].model_fields  # A misspelt one stays, to be refused.
            merged[name] = {
                key: it for key, it in block.items() if it is not None or key not in known
            }
        elif value is None:
            merged.pop(name, None)
        else:
            merged[name] = value
    return merged


def _expiry(given: float | str | None, now: float) -> float | None:
    if given is None:
        return None
    if isinstance(given, str):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(given)
            given = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    if isinstance(given, str) or given > _LATEST:
        raise bad_request("`expires_at` must be Unix seconds, or an ISO 8601 timestamp.")
    if given <= now:
        raise bad_request("`expires_at` has passed already.")
    return given


def _invalid(problems: Iterable[Problem]) -> ProxyError:
    lines = (Problem(it.path[2:] or ("name",), it.message).describe() for it in problems)
    return bad_request(f"The client is not valid: {'. '.join(lines)}")


def _read_only() -> ProxyError:
    message = "This client is in the config file. Change it there, and reload."
    return ProxyError(409, "client_read_only", message)
