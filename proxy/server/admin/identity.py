"""What a sign-on is made of, and reading a person from a provider's claims."""

from collections.abc import Mapping
from dataclasses import dataclass

from proxy.config.admin import PERSON, Oidc
from proxy.core.failure import ProxyError
from proxy.core.text import shorten
from proxy.server.admin.people import Person

Claims = Mapping[str, object]

_LONGEST_NAME = 255


@dataclass(frozen=True, slots=True, repr=False)
class Flow:
    address: str
    state: str
    nonce: str
    verifier: str


def refused(message: str) -> ProxyError:
    return ProxyError(403, "sign_on_refused", message)


def said(text: object) -> str:
    """Another's words, fit for a message."""
    return "".join(it if it.isprintable() else " " for it in shorten(str(text), 200))


def is_complete(claims: Claims, settings: Oidc) -> bool:
    wanted = (settings.groups_claim, settings.name_claim or "email")
    return all(_claim(claims, name) for name in wanted)


def person_in(claims: Claims, settings: Oidc) -> Person:
    listed = _claim(claims, settings.groups_claim)
    groups = listed if isinstance(listed, list | dict) else [listed]
    named = [str(it) for it in groups if isinstance(it, str | int) and str(it).isprintable()]
    return Person(PERSON + _name(claims, settings), said(claims["sub"]), named)


def _name(claims: Claims, settings: Oidc) -> str:
    # An address that the provider has not verified may be anyone's.
    email = [] if claims.get("email_verified") in (False, "false") else ["email"]
    sources = (
        [settings.name_claim] if settings.name_claim else [*email, "preferred_username", "sub"]
    )
    for source in sources:
        name = _claim(claims, source)
        if isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= _LONGEST_NAME:
            return name.strip()
    raise refused(f"The provider gives no name for you in the claim “{sources[-1]}”.")


def _claim(claims: Claims, name: str) -> object:
    """A claim's own name may have dots, as a URL does."""
    if name in claims:
        return claims[name]
    outer, _, rest = name.partition(".")
    return _claim(inner, rest) if isinstance(inner := claims.get(outer), dict) else None
