import textwrap
from pathlib import Path

import pytest

from proxy.config import ConfigError, load_config, parse_config
from proxy.providers.presets import PRESETS

MINIMAL = """\
providers:
  local: {base_url: "http://127.0.0.1:9"}
routes:
  - model: "*"
    targets:
      - provider: local
"""


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for preset in PRESETS.values():
        for variable in filter(None, (preset.key_variable, preset.url_variable)):
            monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load():
    """Loads YAML text. Unless `alone`, a minimal providers and routes follow it."""

    def load(text, *, alone=False, **options):
        path = Path("b.yaml")
        path.write_text(textwrap.dedent(text) + ("" if alone else "\n" + MINIMAL), "utf-8")
        return load_config(path, **options)

    return load


@pytest.fixture
def refusal():
    """The message with which a call refuses its config."""

    def refusal(call, *args, **options):
        with pytest.raises(ConfigError) as caught:
            call(*args, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def provider():
    """Builds one provider from its keys."""

    def provider(name="p", **keys):
        routes = [{"model": "*", "targets": [{"provider": name}]}]
        return parse_config({"providers": {name: keys}, "routes": routes}).providers[name]

    return provider


@pytest.fixture
def routed():
    """Builds a config from routes, over providers that differ in format and credential."""

    def routed(*routes, **keys):
        url = {"base_url": "http://127.0.0.1:9"}
        providers = {
            "chat": url,
            "both": {**url, "api": ["chat", "responses"]},
            "messages": {**url, "api": "messages"},
            "keyed": {**url, "api_key": "k"},
            "signed": {**url, "headers": {"Authorization": "Basic k"}},
            "forwarded": {**url, "forward_auth": True},
        }
        routes = [{"model": "*", "targets": [{"provider": "chat"}], **route} for route in routes]
        return parse_config({"providers": providers, "routes": routes, **keys})

    return routed
