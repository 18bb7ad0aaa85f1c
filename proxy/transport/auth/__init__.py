"""Credentials that must be fetched: a cloud's, or a command's."""

from collections.abc import Hashable
from importlib import import_module
from weakref import WeakValueDictionary

from proxy.config import Provider
from proxy.core.clock import Clock
from proxy.transport.auth.cache import CredentialCache
from proxy.transport.auth.command import Command

_SETTINGS = ("sign_in", "base_url", "region", "profile", "role_arn", "credentials_file")


class SignIns:
    """Outlives a reload, so a provider whose sign-in has not changed keeps its credentials."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._in_use: WeakValueDictionary[Hashable, CredentialCache] = WeakValueDictionary()

    def of(self, provider: Provider) -> CredentialCache | None:
        key: Hashable
        if provider.api_key_command:
            key = source = Command(provider.api_key_command, provider.folder, provider.api_key_ttl)
        elif provider.sign_in:
            key = tuple(getattr(provider, name) for name in _SETTINGS)
            source = import_module(f"{__name__}.{provider.sign_in}").Source(provider)
        else:
            return None
        return self._in_use.setdefault(key, CredentialCache(source, self._clock))
