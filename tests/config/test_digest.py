import pytest

from proxy.config import parse_config
from proxy.config.digest import config_digest
from proxy.config.keys import digest_of

PROVIDER = {"base_url": "http://127.0.0.1:1", "api_key": "one"}
BASE = {
    "providers": {"a": PROVIDER},
    "routes": [{"model": "*", "targets": [{"provider": "a"}]}],
    "clients": {"red": {"key": "key-red"}},
    "admin": {"token": "token"},
}


def digest(**changes):
    return config_digest(parse_config(BASE | changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"providers": {"a": PROVIDER | {"api_key": "two"}}},
        {"providers": {"a": PROVIDER | {"headers": {"x-team": "blue"}}}},
        {"providers": {"a": PROVIDER | {"failures": [{"match": "busy", "kind": "server"}]}}},
        {"clients": {"red": {"key": "another"}}},
        {"admin": {"token": "another"}},
        {"approvals": {"presets": ["shell"]}},
        {"routes": [{"model": "*", "targets": [{"provider": "a", "params": {"store": False}}]}]},
    ],
)
def test_it_changes_with_what_the_config_does(changes):
    assert digest() != digest(**changes) == digest(**changes)


def test_it_ignores_what_is_each_replicas_own_and_how_a_value_is_written():
    assert digest() == digest(
        listen="127.0.0.1:9",
        state="redis://localhost",
        admin={"token": "token", "listen": "127.0.0.1:10"},
        history={"store": "elsewhere.db"},
        clients={"red": {"key_sha256": digest_of("key-red").hex()}},
        heartbeat="10s",
    )


def test_replicas_with_tokens_of_their_own_in_a_key_file_agree(tmp_path):
    def reading(replica):
        file = tmp_path / replica / "key"
        file.parent.mkdir()
        file.write_text(f"token-of-{replica}")
        provider = {"base_url": "http://127.0.0.1:1", "api_key_file": str(file)}
        return digest(providers={"a": provider})

    assert reading("here") == reading("there") != digest()
