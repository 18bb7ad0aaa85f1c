from pathlib import Path

import pytest

from proxy.config import parse_config
from proxy.config.digest import ConfigDigest
from proxy.config.keys import digest_of

PROVIDER = {"base_url": "http://127.0.0.1:1", "api_key": "one"}
BASE = {
    "providers": {"a": PROVIDER},
    "routes": [{"model": "*", "targets": [{"provider": "a"}]}],
    "clients": {"red": {"key": "key-red"}},
    "admin": {"token": "token"},
}


def digest(**changes):
    return ConfigDigest(parse_config(BASE | changes)).now()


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


def test_it_follows_a_key_files_content_and_not_its_folder(tmp_path):
    def reading(file: Path):
        file.parent.mkdir()
        file.write_text("one")
        provider = {"base_url": "http://127.0.0.1:1", "api_key_file": str(file)}
        return ConfigDigest(parse_config(BASE | {"providers": {"a": provider}}))

    here, there = reading(tmp_path / "here/key"), reading(tmp_path / "there/key")
    assert here.now() == there.now()
    (tmp_path / "here/key").write_text("two")
    assert here.now() != there.now()
