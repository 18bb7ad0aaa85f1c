from pathlib import Path

import pytest
import trustme

from proxy.providers.presets import PRESETS

PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize(
    "base_url",
    [
        "llm.example",
        " HTTPS://LLM.example:443/ ",
        "https://llm.example/v1",
        "https://llm.example//v1/",
        "llm.example/v1/chat/completions",
        "https://llm.example/v1/messages/",
        "https://llm.example/v1/models",
    ],
)
def test_every_spelling_of_a_base_url_reaches_the_same_endpoint(provider, base_url, api):
    url = provider(base_url=base_url).url(api, PATHS[api])
    assert url == f"https://llm.example/v1/{PATHS[api]}"


@pytest.mark.parametrize(
    ("preset", "base_url", "api", "root"),
    [
        (None, "https://h/team", "chat", "https://h/team"),
        (None, "https://h/team", "messages", "https://h/team/v1"),
        (None, "https://h/chat/completions", "chat", "https://h"),
        (None, "https://h/completions", "chat", "https://h/completions"),
        (None, "https://h/x/messages", "messages", "https://h/x"),
        (None, "localhost:8000", "chat", "http://localhost:8000/v1"),
        (None, "[::1]:8000", "chat", "http://[::1]:8000/v1"),
        (None, "gpu:8000", "chat", "https://gpu:8000/v1"),
        ("vllm", "gpu:8000", "chat", "http://gpu:8000/v1"),
        ("groq", "api.groq.com", "chat", "https://api.groq.com/openai/v1"),
        ("groq", "https://gateway", "chat", "https://gateway/v1"),
        ("openrouter", "https://openrouter.ai/api", "chat", "https://openrouter.ai/api/v1"),
        ("deepseek", "", "messages", "https://api.deepseek.com/anthropic/v1"),
        ("deepseek", "api.deepseek.com/v1", "messages", "https://api.deepseek.com/anthropic/v1"),
        ("deepseek", "api.deepseek.com/anthropic", "chat", "https://api.deepseek.com/v1"),
        ("deepseek", "api.deepseek.com/beta", "chat", "https://api.deepseek.com/beta"),
        ("azure", "https://r.example/", "responses", "https://r.example/openai/v1"),
        ("azure", "https://r.example/openai/responses", "responses", "https://r.example/openai"),
    ],
)
def test_base_url_is_taken_as_its_sdk_takes_it(provider, preset, base_url, api, root):
    assert provider(preset=preset, base_url=base_url, api_key="k").url(api, "x") == f"{root}/x"


def test_endpoint_pasted_from_azure_keeps_its_deployment_and_version(provider, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    endpoint = "https://r.openai.azure.com/openai/deployments/d/chat/completions"
    azure = provider("azure", base_url=f"{endpoint}?api-version=2024-10-21", query={"a": "b"})
    assert azure.url("chat", "chat/completions") == endpoint
    assert azure.query == {"api-version": "2024-10-21", "a": "b"}
    assert (azure.api, azure.auth_header) == (("chat",), "api-key")
    assert azure.api_key.get_secret_value() == "k"


def test_format_defaults_to_the_pasted_endpoints_else_chat(provider):
    assert provider(base_url="h/v1/messages").api == ("messages",)
    assert provider(base_url="h").api == ("chat",)


@pytest.mark.parametrize("name", [n for n, p in PRESETS.items() if p.origin and p.key_variable])
def test_hosted_preset_needs_its_usual_variable(provider, refusal, monkeypatch, name):
    variable = PRESETS[name].key_variable
    assert variable in refusal(provider, name)
    monkeypatch.setenv(variable, "k\n")
    assert provider(name).api_key.get_secret_value() == "k"


@pytest.mark.parametrize(
    "base_url", ["https://other.example", "http://api.openai.com", "https://api.openai.com:8443"]
)
def test_vendors_key_is_not_sent_elsewhere_unasked(provider, refusal, monkeypatch, base_url):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert "add `api_key: ${OPENAI_API_KEY}`" in refusal(provider, "openai", base_url=base_url)
    assert provider("openai", base_url=base_url, preset=None).api_key is None
    assert provider("openai", base_url=base_url, api_key="${OPENAI_API_KEY}").api_key


def test_forward_auth_leaves_the_usual_variable_alone(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert provider("openai", forward_auth=True).api_key is None


def test_self_hosted_preset_needs_no_key(provider):
    assert provider("ollama").url("chat", "models") == "http://localhost:11434/v1/models"


def test_company_settings_are_checked_and_normalised(provider, tmp_path):
    trustme.CA().cert_pem.write_to_path("ca.pem")
    Path("key").write_text("k\n")
    made = provider(
        base_url="h",
        ca_file="ca.pem",
        api_key_file="key",
        proxy="me:pw@egress:3128",
        auth_header="Api-Key",
        headers={"X-Team": 7},
    )
    assert (made.ca_file, made.api_key_file) == (tmp_path / "ca.pem", tmp_path / "key")
    assert made.proxy == "http://me:pw@egress:3128"
    assert (made.auth_header, made.headers) == ("api-key", {"x-team": "7"})


def test_repr_shows_no_secret(provider):
    made = provider(
        base_url="h?key=hunter2",
        api_key="hunter2",
        headers={"x-token": "hunter2"},
        proxy="http://me:hunter2@egress",
    )
    assert "hunter2" not in f"{made!r} {made}"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base_url": ""}, "base_url: is missing"),
        ({"base_url": "ftp://h/hunter2"}, "base_url: must start with http"),
        ({"base_url": "https:/h/hunter2"}, "base_url: not a URL"),
        ({"base_url": "http://h:hunter2"}, "base_url: not a URL"),
        ({"base_url": "https://me:hunter2@h"}, "base_url: holds a user name"),
        ({"preset": "antropic"}, "preset: no such preset; did you mean anthropic?"),
        ({"api": "response"}, "api[0]: no such format; did you mean responses?"),
        ({"api": []}, "api: is empty"),
        ({"api_key": "hunter2\nx"}, "api_key: the key holds a line break"),
        ({"api_key": "hunter2", "forward_auth": True}, "forward_auth: cannot be used together"),
        ({"api_key": "k", "api_key_file": "junk"}, "api_key_file: cannot be used together"),
        ({"api_key_file": "hunter2"}, "api_key_file: cannot read the file"),
        ({"ca_file": "absent"}, "ca_file: cannot read the file"),
        ({"ca_file": "junk"}, "ca_file: the file holds no certificate"),
        ({"proxy": "socks5://me:hunter2@h"}, "proxy: must start with http"),
        ({"headers": {"a": "hunter2\r\nb: c"}}, "headers.a: holds a line break"),
        ({"headers": {"a hunter2": "b"}}, "headers.a...: not a header name"),
        ({"headers": {"a": "1", "A": "2"}}, "headers.A: repeats a header"),
        ({"headers": {"Content-Length": "1"}}, "headers.Content-Length: the proxy sets"),
        ({"api_key": "k", "headers": {"authorization": "x"}}, "headers.authorization: api_key"),
    ],
)
def test_bad_provider_is_refused_without_quoting_its_value(provider, refusal, keys, message):
    Path("junk").write_text("hunter2")
    said = refusal(provider, **{"base_url": "h", **keys})
    assert said.startswith(f"providers.p.{message}")
    assert "hunter2" not in said
