from pathlib import Path

import pytest
from pydantic import ValidationError

from proxy.config import Address, load_config, read_key_file, state_folder
from proxy.config.units import parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(5, 5), ("1.5", 1.5), ("250ms", 0.25), ("1h30m", 5400), ("1h 30m", 5400), ("7D", 604800)],
)
def test_duration_is_read_as_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1:30", "1h30", "1,5s", True, None, []])
def test_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "size"), [(9, 9), ("64MiB", 64 << 20), ("64 mb", 64_000_000), ("1.5KiB", 1536)]
)
def test_size_is_read_as_bytes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["64M", "-1", "1,000", "MiB", None])
def test_unclear_size_is_refused(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size(text)


@pytest.mark.parametrize(
    ("text", "host", "port", "loopback"),
    [
        ("127.0.0.2:0", "127.0.0.2", 0, True),
        (9000, "127.0.0.1", 9000, True),
        ("LocalHost:1", "localhost", 1, True),
        ("[::1]:80", "::1", 80, True),
        ("[::]:80", "::", 80, False),
        ("0.0.0.0:80", "0.0.0.0", 80, False),
        ("127.0.0.1.example.com:80", "127.0.0.1.example.com", 80, False),
    ],
)
def test_address_knows_whether_it_is_loopback(text, host, port, loopback):
    address = Address.parse(text)
    assert (address.host, address.port, address.is_loopback) == (host, port, loopback)
    assert Address.parse(str(address)) == address


def test_pin_may_last_for_ever(load):
    assert load("sticky: {ttl: Never}").sticky.ttl is None


def test_waits_may_be_zero(load):
    assert load("retry: {backoff: 0, max_wait: 0s}").retry.backoff == 0


def test_config_is_frozen(load):
    with pytest.raises(ValidationError, match="frozen"):
        load("").heartbeat = 1


def test_state_defaults_to_the_users_folder(load, tmp_path):
    assert state_folder() == tmp_path / "state" / "backstay"
    assert load("").state == load("state: null").state == state_folder() / "backstay.db"


def test_state_may_be_memory(load):
    assert load("state: Memory").state == "memory"


def test_relative_path_starts_at_the_files_folder(load, tmp_path):
    load("state: data/s.db")
    (tmp_path / "etc").mkdir()
    moved = Path("b.yaml").rename("etc/b.yaml")
    assert load_config(moved).state == tmp_path / "etc/data/s.db"


def test_variables_fill_any_value(load, monkeypatch):
    monkeypatch.setenv("PORT", "9001")
    monkeypatch.setenv("BLANK", "")
    config = load("""
        listen: localhost:${PORT}
        retry: {attempts: "${BLANK:-3}"}
        sessions: {infer: "${NOT_SET:-false}"}
        """)
    assert (config.listen.port, config.retry.attempts, config.sessions.infer) == (9001, 3, False)


def test_variables_value_is_taken_literally(provider, monkeypatch):
    monkeypatch.setenv("ODD", "a: b # ${c}")
    headers = provider(base_url="localhost", headers={"a": "${ODD}", "b": "$${ODD}"}).headers
    assert headers == {"a": "a: b # ${c}", "b": "${ODD}"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_key_file_is_read_in_any_encoding(encoding):
    Path("key").write_bytes("sk-abc\r\n".encode(encoding))
    assert read_key_file(Path("key")) == "sk-abc"


@pytest.mark.parametrize(
    "content", [b"", b" \n", b"hunter2\nmore", b"hunter2\xff", b"x" * 70000], ids=len
)
def test_bad_key_file_is_refused_without_quoting_it(content):
    Path("key").write_bytes(content)
    with pytest.raises(ValueError, match="key") as caught:
        read_key_file(Path("key"))
    assert "hunter2" not in repr(caught.value)
