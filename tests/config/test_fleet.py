"""Redis URLs, named tokens, prices, and what a reload may take."""

import time

import genai_prices
import pytest

from proxy.config import ConfigError, parse_config
from proxy.config.prices import VENDORS, listed_tariff
from proxy.config.reload import applicable
from proxy.core.usage import Usage

BUDGETED = {"red": {"key": "k", "budget": {"usd": 1, "per": "day"}}}


def config(model="m", **settings):
    routes = [{"model": model, "targets": [{"provider": "p"}]}]
    base = {"providers": {"p": {"base_url": "127.0.0.1:1"}}, "admin": {"token": "t"}}
    return parse_config({**base, "routes": routes, **settings})


def tokens(**named):
    return {"token": "t", "tokens": {k: {"token": v, "role": "viewer"} for k, v in named.items()}}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"state": "redis://:hunter2/x@host"}, "percent-encode"),
        ({"state": "redis://:hunter2@host:port"}, "not a Redis URL"),
        ({"state": "redis://:hunter2@"}, "not a Redis URL"),
        ({"state": "redis://host?password=hunter2"}, "unknown option"),
        ({"state": "rediss://:hunter2@host?ca_file=none.pem"}, "not a file"),
        ({"state": "redis://:hunter2@host", "admin": {}}, "set admin.token"),
        ({"admin": tokens(ann="hunter2", bob="hunter2")}, "same token as"),
        ({"admin": tokens(timeout="hunter2")}, "choose another"),
        ({"admin": tokens(ann="hunter2"), "clients": {"red": {"key": "hunter2"}}}, "admin token"),
        ({"clients": BUDGETED}, "no known price"),
        ({"clients": BUDGETED, "model": "*"}, "no known price"),
        ({"clients": {"red": {"key": "k", "budget": {"usd": 1, "per": "year"}}}}, "month"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(settings, words):
    with pytest.raises(ConfigError, match=words) as refused:
        config(**settings)
    assert "hunter2" not in str(refused.value)


def test_a_redis_url_is_shown_without_its_credentials():
    state = config(state="rediss://ann:hunter%32@[::1]/3").state
    assert (str(state), state.password) == ("rediss://[::1]:6379/3", "hunter2")
    assert "hunter" not in repr(state)


def test_a_reload_cannot_open_a_public_port_to_all():
    running = config(listen="0.0.0.0:1", clients={"red": {"key": "k"}})
    with pytest.raises(ConfigError, match="listen needs a restart"):
        applicable(config(), running)


@pytest.mark.parametrize("prompt", [1000, 300_000])
@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("anthropic", "claude-sonnet-4-5"),
        ("openai", "gpt-5"),
        ("azure", "gpt-4o"),
        ("gemini", "gemini-2.5-pro"),
        ("openrouter", "anthropic/claude-sonnet-4.5"),
        ("deepseek", "deepseek-chat"),
        ("groq", "llama-3.3-70b-versatile"),
        ("mistral", "mistral-large-latest"),
    ],
)
def test_a_listed_cost_is_what_genai_prices_makes_it(preset, model, prompt):
    theirs = genai_prices.Usage(
        input_tokens=prompt + 700, output_tokens=50, cache_read_tokens=400, cache_write_tokens=300
    )
    expected = genai_prices.calc_price(theirs, model, provider_id=VENDORS[preset]).total_price
    cost = listed_tariff(preset, model)(Usage(prompt, 50, 400, 300).bill, time.time())
    assert cost == pytest.approx(float(expected))
