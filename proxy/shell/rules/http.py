"""Requests that delete or merge, from any HTTP client."""

import re
from collections.abc import Iterable, Iterator

from proxy.shell.command import Command
from proxy.shell.options import split
from proxy.shell.rules.check import Checks, asks_for_help

LOOPBACK = r"(?:[\w-]+\.)?localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]"

_LOCAL = re.compile(rf"(?:https?://)?(?:[^/@]*@)?(?:{LOOPBACK}|(?=:))(?::([^/@]*))?(?:[/?]|\Z)")
_STORES = {
    "2375": "Docker",
    "2379": "etcd",
    "5984": "CouchDB",
    "6333": "Qdrant",
    "7700": "Meilisearch",
    "8086": "InfluxDB",
    "8108": "Typesense",
    "8200": "Vault",
    "8500": "Consul",
    "8983": "Solr",
    "9200": "Elasticsearch",
    "15672": "RabbitMQ",
}
"""Ports on this machine that hold data, where any other is taken for the app being written."""
_DELETES = re.compile(r"/_delete_by_query\b")
_MUTATION = re.compile(r"\bmutation\b[^{]{0,500}\{[\s\\n]*+(\w++)")
_MERGES = re.compile(r"/(?:pulls|merge_requests|pullrequests)/[^/]+/merge/?(?:\?|\Z)")
_CURL_VALUED = (
    "-X --request --url -H --header -d --data --data-raw --data-binary --data-urlencode --json"
    " -u --user -o --output -w --write-out -b --cookie -c --cookie-jar -A --user-agent -F --form"
    " -m --max-time --connect-timeout --retry -D --cacert --cert --key -x --proxy -e -T"
)


def _is_own_app(url: str) -> bool:
    local = _LOCAL.match(url)
    return local is not None and local[1] not in _STORES


def rules_for_request(method: str, urls: list[str], sent: Iterable[str] = ()) -> Iterator[str]:
    if urls and all(map(_is_own_app, urls)):
        return
    method = method.upper()
    mutations = " ".join(name for text in sent for name in _MUTATION.findall(text)).lower()
    if method == "DELETE" or any(map(_DELETES.search, urls)) or "delete" in mutations:
        yield "remote-delete"
    merges = method in ("PUT", "POST") and any(map(_MERGES.search, urls))
    if merges or "mergepullrequest" in mutations:
        yield "merge"


def _request(command: Command, methods: list[str], urls: list[str]) -> Iterator[str]:
    if not asks_for_help(command):
        for method in methods or ["GET"]:
            yield from rules_for_request(method, urls, [*command.arguments, command.stdin])


def _curl(command: Command) -> Iterator[str]:
    options = split(command.arguments, _CURL_VALUED)
    urls = [*options.operands, *options.values("--url")]
    headers = (header.partition(":") for header in options.values("-H --header"))
    overrides = [value.strip() for name, _, value in headers if name.lower().endswith("-override")]
    return _request(command, [*options.values("-X --request"), *overrides], urls)


def _wget(command: Command) -> Iterator[str]:
    options = split(command.arguments, "--method --header -O -o --body-data --post-data")
    return _request(command, options.values("--method"), options.operands)


def _httpie(command: Command) -> Iterator[str]:
    options = split(command.arguments, "-a --auth -A --auth-type -o --session -p --print --verify")
    words = options.operands
    named = len(words) > 1 and words[0].isalpha()
    if not options.has("--offline"):
        yield from _request(command, words[:named], words[named:][:1])


def _api(command: Command) -> Iterator[str]:
    """A vendor's client, which adds the host and the credentials."""
    options = split(command.arguments, "-X -m --method -H --header -f -F --field --raw-field -q")
    if options.operands[:1] in (["api"], ["rest"]):
        yield from _request(command, options.values("-X -m --method"), options.operands[1:])


CHECKS: Checks = {
    "curl": _curl,
    "wget": _wget,
    "http https xh xhs curlie": _httpie,
    "gh glab az": _api,
}
