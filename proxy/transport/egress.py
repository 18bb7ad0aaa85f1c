"""The way out of a company's network: its proxy and its certificate authorities."""

import ipaddress
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from proxy.config.address import is_loopback

Trust = Callable[[Path | None], ssl.SSLContext]


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """The system's authorities, or those of `SSL_CERT_FILE`, and the provider's own."""
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    # Python 3.13 turns this on, and many companies' own authorities fail it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context


class Egress:
    """How one URL is reached."""

    def __init__(
        self,
        url: URL,
        proxy: str | None = None,
        ca_file: Path | None = None,
        trust: Trust = trusting,
    ) -> None:
        self.proxy = _proxy_for(url, proxy)
        self.tls = trust(ca_file) if url.scheme == "https" else True


def _proxy_for(url: URL, configured: str | None) -> URL | None:
    """The provider's own `proxy`, else what `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` say."""
    if configured:
        return URL(configured)
    proxies = getproxies_environment()
    chosen = proxies.get(url.scheme)
    host = url.host or ""
    if not chosen or _in_networks(host, proxies.get("no", "")):
        return None
    if proxy_bypass_environment(f"{host}:{url.port}", proxies):
        return None
    if url.scheme == "http" and is_loopback(host):
        return None  # A model server on this machine is not on the proxy's.
    return URL(chosen if "://" in chosen else f"http://{chosen}")


def _in_networks(host: str, no_proxy: str) -> bool:
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False
