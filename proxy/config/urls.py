"""URLs, as SDKs take them and as people paste them. No message quotes one: it may hold a key."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from proxy.config.address import is_loopback
from proxy.formats import FORMATS, endpoints
from proxy.providers.presets import Preset

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.-]+|[\w.%]*:[\w:.%]+")


@dataclass(frozen=True, slots=True)
class BaseUrl:
    origin: str
    path: str
    """With no endpoint and no trailing slash."""
    endpoint_api: str | None
    """The format of the endpoint that the URL ended in, if it did."""
    query: dict[str, str]

    @classmethod
    def parse(cls, text: str, preset: Preset | None) -> "BaseUrl":
        example = "https://llm.example.com/v1"
        url = _split(text, example)
        if url.username is not None:
            raise ValueError("holds a user name or password; move it to api_key or headers")
        url = url._replace(scheme=url.scheme or _likely_scheme(url, preset))
        _require_http(url, example)
        path, api = _without_endpoint(re.sub("/+", "/", url.path).rstrip("/"))
        return cls(_origin(url), path, api, dict(parse_qsl(url.query, keep_blank_values=True)))

    def is_home_of(self, preset: Preset) -> bool:
        """Whether this is the vendor's own server."""
        return preset.origin in (None, self.origin)

    def root(self, api: str, preset: Preset | None) -> str:
        """The URL that a format's endpoints are under."""
        return self.origin + self._root_path(api, preset)

    def _root_path(self, api: str, preset: Preset | None) -> str:
        adds_version, version = FORMATS[api].sdk_adds_version, FORMATS[api].version
        if self.endpoint_api and FORMATS[self.endpoint_api].sdk_adds_version == adds_version:
            return self.path
        if preset and api in preset.roots and self.is_home_of(preset):
            start = self.path.removesuffix("/v1") + "/"
            if any(f"{root}/".startswith(start) for root in preset.roots.values()):
                return preset.roots[api]
        if (not self.path or adds_version) and not self.path.endswith(("/v1", version or "/")):
            return self.path + version
        return self.path


def proxy_url(text: str) -> str:
    example = "http://proxy.example.com:3128"
    url = _split(text, example)
    url = url._replace(scheme=url.scheme or "http")
    _require_http(url, example)
    return f"{url.scheme}://{url.netloc}"


def link_base(text: str) -> str:
    """With no trailing slash, and nothing that would end a link in a message."""
    example = "https://backstay.example.com"
    url = _split(text, example)
    url = url._replace(scheme=url.scheme or _likely_scheme(url, None))
    _require_http(url, example)
    if url.username is not None or url.query or url.fragment:
        raise ValueError(f"may have only a scheme, host, port and path, as in {example}/team")
    return _origin(url) + quote(url.path.rstrip("/"), safe="/%")


def web_origin(text: str) -> str:
    """An origin, spelled as a browser sends it."""
    example = "https://app.example.com"
    if "*" in text:
        raise ValueError(f"wildcards are not allowed; list each origin, as in {example}")
    url = _split(text, example)
    if not url.scheme or url.path.strip("/") or url.query or url.username is not None:
        raise ValueError(f"not an origin; write only scheme, host and port, as in {example}")
    return _origin(url)


def tokens_in(url: str) -> list[str]:
    """The parts of an address that are long enough to be tokens."""
    return re.findall(r"(?<![\w.-])[\w-]{16,}(?![\w.-])", url)


def passwords_in(url: SplitResult) -> list[str]:
    """Its password as it is written, and as it is sent."""
    return [url.password, unquote(url.password)] if url.password else []


def _split(text: str, example: str) -> SplitResult:
    text = text.strip()
    try:
        url = urlsplit(text if re.match(r"[\w+.-]+://", text) else f"//{text}")
        usable = url.port != 0 and bool(_HOST.fullmatch(url.hostname or ""))
    except ValueError:
        usable = False
    # `https:/host` and `http//host` would otherwise pass for a host named after the scheme.
    if not usable or url.hostname in _DEFAULT_PORTS or " " in text or not text.isprintable():
        raise ValueError(f"not a URL; write one like {example}")
    return url


def _require_http(url: SplitResult, example: str) -> None:
    if url.scheme not in _DEFAULT_PORTS:
        raise ValueError(f"must start with http:// or https://; write a URL like {example}")


def _likely_scheme(url: SplitResult, preset: Preset | None) -> str:
    if url.port == _DEFAULT_PORTS["https"]:
        return "https"
    self_hosted = preset is not None and preset.key_variable is None
    return "http" if is_loopback(url.hostname or "") or (self_hosted and url.port) else "https"


def _origin(url: SplitResult) -> str:
    host = url.hostname or ""
    port = "" if url.port in (None, _DEFAULT_PORTS.get(url.scheme)) else f":{url.port}"
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def _without_endpoint(path: str) -> tuple[str, str | None]:
    """Not an extra one, since a gateway's own root may well be called `/completions`."""
    for endpoint in (each for each in endpoints() if not each.extra):
        for form in filter(None, (endpoint.path, endpoint.stream_path)):
            if found := re.search(f"/{form.partition('?')[0].format(model='[^/]+')}$", path):
                return path[: found.start()], endpoint.api
    return (path.removesuffix("/models") if path.endswith("/v1/models") else path), None
