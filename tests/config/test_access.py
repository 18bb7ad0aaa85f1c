import hashlib

import pytest

from proxy.config import quick_config

DIGEST = hashlib.sha256(b"hunter2")


def test_client_is_known_by_the_digest_of_its_key(routed):
    for client in ({"key": "hunter2\n"}, {"key_sha256": DIGEST.hexdigest().upper()}):
        config = routed({}, clients={"a": client})
        assert (config.clients["a"].digest, config.clients["a"].routes) == (DIGEST.digest(), None)
        assert "hunter2" not in repr(config)


def test_client_may_be_kept_to_one_route(routed):
    config = routed({"name": "main"}, clients={"a": {"key": "k", "routes": "main"}})
    assert config.clients["a"].routes == ("main",)


@pytest.mark.parametrize(
    ("clients", "message"),
    [
        ({"a:b": {"key": "k"}}, "cannot hold a colon"),
        ({"a": {}}, "has no key"),
        ({"a": {"key": " "}}, "the key is empty"),
        ({"a": {"key": "k", "key_sha256": DIGEST.hexdigest()}}, "has both"),
        ({"a": {"key_sha256": "hunter2"}}, "not a SHA-256 digest"),
        ({"a": {"key_sha256": hashlib.sha256().hexdigest()}}, "digest of an empty key"),
        ({"a": {"key": "hunter2"}, "b": {"key_sha256": DIGEST.hexdigest()}}, "same key as a"),
        ({"a": {"key": "k", "routes": ["mian"]}}, "no route is named mian; did you mean main?"),
        ({"a": {"key": "k", "routes": None}}, "routes: has no value"),
        ({"a": {"key": "k", "budget": {}}}, "budget.usd: is missing"),
    ],
)
def test_bad_client_is_refused(routed, refusal, clients, message):
    said = refusal(routed, {"name": "main"}, clients=clients)
    assert message in said
    assert "hunter2" not in said


@pytest.mark.parametrize("rest", ["", "clients:", "clients: {}"])
def test_open_address_is_refused_with_no_clients(load, refusal, rest):
    said = refusal(load, f"listen: 0.0.0.0:1\n{rest}")
    assert said.startswith("b.yaml:1: listen: is beyond loopback")


@pytest.mark.parametrize("rest", ["allow_anonymous: true", "clients: {a: {key: k}}"])
def test_open_address_is_allowed_with_clients_or_consent(load, rest):
    assert not load(f"listen: 0.0.0.0:1\n{rest}").listen.is_loopback


def test_guard_judges_the_address_from_the_command_line(load, refusal):
    assert refusal(load, "", listen="0.0.0.0:1").startswith("--listen: is beyond loopback")
    assert "beyond loopback" in refusal(quick_config, "ollama", [], listen="0.0.0.0:1")
    assert load("listen: 0.0.0.0:1", listen="127.0.0.1:2").listen.port == 2


@pytest.mark.parametrize("own", ["keyed", "signed"])
def test_strangers_cannot_fall_back_onto_the_operators_key(routed, refusal, own):
    route = {"targets": [{"provider": "forwarded"}, {"provider": own}]}
    assert "mixes forward_auth" in refusal(routed, route, allow_anonymous=True)
    assert len(routed(route).routes[0].targets) == 2


def test_strangers_may_fall_back_onto_a_server_with_no_key(routed):
    route = {"targets": [{"provider": "forwarded"}, {"provider": "chat"}]}
    assert routed(route, allow_anonymous=True).allow_anonymous


def test_allow_anonymous_is_refused_beside_clients(load, refusal):
    assert "has no effect" in refusal(load, "allow_anonymous: true\nclients: {a: {key: k}}")


def test_origins_are_spelled_as_browsers_send_them(load):
    config = load('allowed_origins: ["HTTPS://App.Example:443/", "http://localhost:3000"]')
    assert config.allowed_origins == ("https://app.example", "http://localhost:3000")
