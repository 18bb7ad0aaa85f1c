"""Clouds' settings, and each provider's name for a model."""

import pytest

from proxy.config import ConfigError, extras, parse_config, quick_config, warnings

LOCAL = {"base_url": "127.0.0.1:1"}


def config_with(providers, pattern="*", **target):
    targets = [{"provider": next(iter(providers)), **target}]
    return parse_config(
        {"providers": providers, "routes": [{"model": pattern, "targets": targets}]}
    )


def named(providers, asked, pattern="*", **target):
    [resolved] = config_with(providers, pattern, **target).resolve(asked).targets
    return resolved.model or asked, resolved.base_model


@pytest.mark.parametrize(
    ("asked", "bedrock", "vertex", "openrouter"),
    [
        (
            "claude-sonnet-4-5",
            "claude-sonnet-4-5-20250929-v1:0",
            "claude-sonnet-4-5@20250929",
            "claude-sonnet-4.5",
        ),
        (
            "claude-haiku-4-5-20251001",
            "claude-haiku-4-5-20251001-v1:0",
            "claude-haiku-4-5@20251001",
            "claude-haiku-4.5",
        ),
        (
            "claude-opus-4-0",
            "claude-opus-4-20250514-v1:0",
            "claude-opus-4@20250514",
            "claude-opus-4",
        ),
        (
            "claude-opus-4-20250514",
            "claude-opus-4-20250514-v1:0",
            "claude-opus-4@20250514",
            "claude-opus-4",
        ),
        ("claude-opus-4-6", "claude-opus-4-6-v1", "claude-opus-4-6", "claude-opus-4.6"),
        ("claude-opus-5-6", "claude-opus-5-6", "claude-opus-5-6", "claude-opus-5.6"),
        (
            "claude-3-5-sonnet-latest",
            "claude-3-5-sonnet-20241022-v2:0",
            "claude-3-5-sonnet-v2@20241022",
            "claude-3.5-sonnet",
        ),
    ],
)
def test_claude_has_a_name_and_a_price_at_each(asked, bedrock, vertex, openrouter):
    for provider, name in (
        ({"bedrock": {"region": "eu-west-1"}}, f"eu.anthropic.{bedrock}"),
        ({"vertex": {"project": "p"}}, vertex),
        ({"openrouter": {"api_key": "k"}}, f"anthropic/{openrouter}"),
    ):
        config = config_with(provider)
        [target] = config.resolve(asked).targets
        assert (target.model or asked, bool(config.tariff(target, asked))) == (name, True)


def test_no_region_sends_data_to_another_geography_unasked():
    regions = ("us-west-2", "us-gov-west-1", "ap-northeast-1", "sa-east-1")
    names = [named({"bedrock": {"region": it}}, "claude-opus-5")[0] for it in regions]
    assert [it.partition("anthropic")[0] for it in names] == ["us.", "us-gov.", "jp.", ""]


@pytest.mark.parametrize(
    ("pattern", "target", "asked", "expected"),
    [
        (
            "team/*",
            {"model": "prod-{1}", "base_model": "{1}"},
            "team/gpt-5",
            ("prod-gpt-5", "gpt-5"),
        ),
        ("*-v?-*", {"model": "{2}.{1}"}, "a-b-v1-c-v2-d", ("c-v2-d.a-b", "c-v2-d.a-b")),
        (["x*", "y*"], {"model": "{model}:{1}"}, "y{1}", ("y{1}:{1}", "y{1}:{1}")),
        ("*", {}, "own", ("its-own", "own")),
        ("*", {"model": "own"}, "other", ("its-own", "own")),
        ("*", {}, "other", ("other", "other")),
    ],
)
def test_placeholders_and_a_providers_own_names(pattern, target, asked, expected):
    assert (
        named({"p": {**LOCAL, "models": {"own": "its-own"}}}, asked, pattern, **target) == expected
    )


@pytest.mark.parametrize(
    ("providers", "target", "message"),
    [
        ({"p": LOCAL}, {"model": "{2}"}, "allow only {model}, {1}"),
        ({"bedrock": {}}, {}, "region: is missing"),
        ({"bedrock": {"region": "evil.example/"}}, {}, "write its id"),
        ({"bedrock": {"profile": "nobody"}}, {}, "(nobody) could not be found"),
        (
            {"bedrock": {"region": "r", "profile": "p", "api_key": "k"}},
            {},
            "cannot be used together",
        ),
        ({"vertex": {}}, {}, "project: is missing"),
        ({"vertex": {"project": "p", "credentials_file": "absent"}}, {}, "cannot read the file"),
        ({"p": {**LOCAL, "region": "r"}}, {}, "is for `preset: bedrock or vertex`"),
        ({"p": {**LOCAL, "api_key_command": "vault read llm"}}, {}, "write [program, argument]"),
        ({"p": {**LOCAL, "api_key_ttl": "5m"}}, {}, "needs api_key_command"),
    ],
)
def test_a_mistake_is_named(providers, target, message):
    with pytest.raises(ConfigError) as raised:
        config_with(providers, **target)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("extra", "provider"),
    [
        ("aws", {"bedrock": {"region": "r"}}),
        ("google", {"vertex": {"project": "p"}}),
        ("azure", {"azure": {**LOCAL, "auth": "entra"}}),
    ],
)
def test_a_missing_extra_comes_with_its_command(monkeypatch, extra, provider):
    monkeypatch.setitem(extras._LIBRARIES, extra, ["not_installed.anywhere"])
    with pytest.raises(ConfigError, match=rf"pip install 'backstay\[{extra}\]'"):
        config_with(provider)


def test_two_presets_are_enough(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    monkeypatch.setenv("AWS_REGION", "us-east-2")
    config = quick_config("anthropic", ["bedrock"])
    assert config.providers["bedrock"].base_url == "https://bedrock-runtime.us-east-2.amazonaws.com"
    assert warnings(config) == []


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("google", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("bedrock", "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1"),
    ],
)
def test_a_clouds_name_on_its_openai_address_implies_no_preset(name, url):
    provider = config_with({name: {"base_url": url, "api_key": "k"}}).providers[name]
    assert (provider.preset, provider.url(provider.api[0], "x")) == (None, f"{url}/x")


@pytest.mark.parametrize(
    ("name", "block", "preset"),
    [
        ("bedrock", {"base_url": "http://gateway.example/api/v1/"}, None),
        ("bedrock", {"base_url": "https://mantle.example/anthropic", "api": "messages"}, None),
        ("google", {"base_url": "http://gateway.example/v1"}, None),
        ("google", {"base_url": "http://gateway.example/v1", "api": "gemini"}, "google"),
        ("google", {"base_url": "https://generativelanguage.googleapis.com/v1"}, "google"),
        ("google", {"base_url": "https://chatops.example"}, "google"),
        ("vertex", {"base_url": "https://link.example/v1", "project": "acme"}, "vertex"),
    ],
)
def test_a_clouds_name_is_no_preset_at_another_kind_of_address(name, block, preset):
    routes = [{"model": "*", "targets": [{"provider": name}]}]
    config = parse_config({"providers": {name: {"api_key": "k", **block}}, "routes": routes})
    assert config.providers[name].preset == preset
