import json

import pytest

from proxy.cli.litellm.convert import convert
from proxy.cli.litellm.source import Source
from proxy.config import ConfigError, load_config
from proxy.simulator import Status
from tests.support.manual import example, read_yaml
from tests.support.process import backstay

SECRET = "hunter-two"


def model(name, model=None, **params):
    params = {"model": model or f"openai/{name}", "api_key": "os.environ/KEY", **params}
    return {"model_name": name, "litellm_params": params}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """The config as `check` loads it, and the notes. No variable is set while it is imported."""
    monkeypatch.chdir(tmp_path)
    for name in ("KEY", "LITELLM_MASTER_KEY", "OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)

    def run(*models, text=None, env=(), **settings):
        theirs, ours = tmp_path / "theirs.yaml", tmp_path / "ours.yaml"
        theirs.write_text(text or json.dumps({"model_list": models, **settings}, indent=1))
        ours.write_text(convert(source := Source(theirs.relative_to(tmp_path))))
        for name, value in {"KEY": "a-key", **dict(env)}.items():
            monkeypatch.setenv(name, value)
        return load_config(ours), "\n".join(source.report())

    return run


def chain(config, name):
    return [(it.model, *it.only_for) for it in config.resolve(name).targets]


async def test_check_points_to_the_command_which_prints_what_the_manual_shows(tmp_path):
    (tmp_path / "old.yaml").write_text(example("docs/litellm.md", "model_list").text)
    for command in ("check", "serve"):
        refused = await backstay(command, "-c", "old.yaml", folder=tmp_path)
        assert (refused.code, "backstay import litellm old.yaml" in refused.err) == (2, True)
    done = await backstay("import", "litellm", "old.yaml", folder=tmp_path)
    printed = read_yaml(done.out)
    for route in printed["routes"]:
        del route["drop_fields"]
    assert printed == example("docs/litellm.md", "pool:").settings()
    assert "old.yaml:2: model_list[0].model_name: changed: " in done.err


def test_each_kind_of_fallback_is_tried_in_litellms_order(imported):
    config, _ = imported(
        *map(model, ("main", "next", "nested", "last", "long", "lax", "default")),
        router_settings={
            "fallbacks": [{"main": ["next", "last"]}, {"next": ["nested", "main"]}],
            "context_window_fallbacks": [{"main": ["long"]}],
            "model_group_alias": {"nick": "main", "final": {"model": "last"}},
        },
        litellm_settings={
            "content_policy_fallbacks": [{"main": ["lax"]}],
            "default_fallbacks": ["default"],
        },
    )
    special = [("long", "context"), ("lax", "filtered")]
    assert chain(config, "main") == [("main",), *special, ("next",), ("nested",), ("last",)]
    assert chain(config, "nick") == [("main",), ("default",)]
    assert config.route_for("final") is config.route_for("last")
    assert config.route_for("main").fallback_on == ("request", "filtered")
    assert chain(config, "last") == [("last",), ("default",)]
    assert config.route_for("last").fallback_on == ("request",)
    assert chain(config, "unheard-of") == [("default",)]


def test_a_plain_name_comes_before_a_pattern_and_a_long_pattern_before_a_short(imported):
    config, _ = imported(
        model("*", "openai/*"),
        model("team/*", "groq/llama-*"),
        model("team/own", "mistral/small"),
        router_settings={"fallbacks": [{"team/big": ["team/70b"]}]},
    )
    assert chain(config, "gpt-5") == [("gpt-5",)]
    assert chain(config, "team/8b") == [("llama-8b",)]
    assert chain(config, "team/own") == [("small",)]
    assert chain(config, "team/big") == [("llama-big",), ("llama-70b",)]


def test_numbers_keep_their_meaning(imported):
    price = {"input_cost_per_token": 1.1e-6, "output_cost_per_token": "0.000007"}
    config, _ = imported(
        model("m", order=2, timeout="os.environ/WAIT", **price),
        model("m", order=1, rpm=30, tpm=900),
        model("m", order=1, rpm=10),
        router_settings={"allowed_fails": 3, "cooldown_time": 40, "stream_timeout": 9},
        litellm_settings={"num_retries": 0, "request_timeout": 50},
        env={"WAIT": "7"},
    )
    pool, last = config.routes[0].steps
    limits = [config.providers[it.provider].limits for it in pool.pool]
    assert [it.weight for it in pool.pool] == [it.requests_per_minute for it in limits] == [30, 10]
    assert [it.tokens_per_minute for it in limits] == [900, None]
    assert (last.price.input, last.price.output) == (1.1, 7)
    assert (config.timeouts_for(last).first_token, config.timeouts_for(last).response) == (9, 7)
    assert (config.timeouts.unstreamed, config.retry.attempts) == (50, 1)
    assert (config.breaker.failures, config.breaker.cooldown) == (4, 40)


def test_clouds_credentials_and_included_files(imported, tmp_path):
    azure = {"api_base": "https://east.example.com/", "api_version": "2024-10-21"}
    (tmp_path / "more.yaml").write_text(
        json.dumps(
            {
                "include": ["theirs.yaml"],
                "credential_list": [{"credential_name": "east", "credential_values": azure}],
                "model_list": [model("az", "azure/prod", litellm_credential_name="east")],
            }
        )
    )
    config, _ = imported(
        model("aws", "bedrock/converse/amazon.nova", aws_region_name="eu-west-1", top_p=0.5),
        model("gcp", "vertex_ai/gemini-2.5-pro", vertex_project="acme"),
        model("bare", api_base="http://10.0.0.1:8000"),
        include=["more.yaml"],
    )
    aws, gcp, bare, east = config.providers.values()
    assert (aws.region, gcp.project, gcp.region) == ("eu-west-1", "acme", "us-central1")
    assert config.routes[0].targets[0].default_params == {"inferenceConfig": {"topP": 0.5}}
    assert bare.url("chat", "x") == "http://10.0.0.1:8000/x"
    assert east.url("chat", "x") == "https://east.example.com/openai/deployments/prod/x"
    assert east.query == {"api-version": "2024-10-21"}


def test_foundry_is_reached_where_litellm_reaches_it(imported):
    resource, alone = "https://acme.services.ai.azure.com", "https://m.eastus.models.ai.azure.com"
    config, notes = imported(
        model("a", "azure_ai/claude-opus-4-5", api_base=f"{resource}/anthropic"),
        model("b", "azure_ai/Phi-4", api_base=f"{resource}/", api_version="2024-05-01-preview"),
        model("c", "azure_ai/command-r", api_base=alone),
        model("d", "azure_ai/Phi-4", api_base="os.environ/SOMEWHERE"),
    )
    claude, phi, command = config.providers.values()
    assert claude.url("messages", "x") == f"{resource}/anthropic/v1/x"
    assert (phi.url("chat", "x"), command.url("chat", "x")) == (
        f"{resource}/models/x",
        f"{alone}/x",
    )
    assert phi.query == {"api-version": "2024-05-01-preview"}
    assert "model_list[3]: left out" in notes


@pytest.mark.parametrize(
    "settings",
    [
        {"general_settings": {"master_key": SECRET}},
        {"general_settings": {"master_key": "os.environ/LITELLM_MASTER_KEY"}},
        {"litellm_settings": {"master_key": "os.environ/LITELLM_MASTER_KEY"}},
        {"general_settings": {"custom_auth": "auth.check"}},
        {"environment_variables": {"LITELLM_MASTER_KEY": SECRET}},
    ],
)
def test_a_proxy_that_needed_a_key_still_does(imported, settings):
    config, notes = imported(model("m"), env={"LITELLM_MASTER_KEY": SECRET}, **settings)
    assert config.clients["master"].key.get_secret_value() == SECRET
    assert SECRET not in notes


def test_what_is_left_out_is_named_with_its_line_and_never_its_value(imported):
    config, notes = imported(
        text=f"""model_list:
- model_name: "*"
  litellm_params:
    model: openai/old
    model: openai/*
    api_key: {SECRET}
    novelty: {SECRET}
- {{model_name: odd, litellm_params: {{model: sagemaker/x, api_key: {SECRET}}}}}
- {{model_name: bad, litellm_params: {{model: openai/x, api_base: "ftp://{SECRET}"}}}}
router_settings: {{redis_password: {SECRET}, fallbacks: [{{"*": [odd]}}]}}
"""
    )
    assert chain(config, "new") == [("new",)]
    assert [line.split(": ")[:2] for line in notes.splitlines() if ": left out: " in line] == [
        ["theirs.yaml:4", "model_list[0].litellm_params.model"],
        ["theirs.yaml:7", "model_list[0].litellm_params.novelty"],
        ["theirs.yaml:8", "model_list[1]"],
        ["theirs.yaml:9", "model_list[2]"],
        ["theirs.yaml:10", "router_settings.fallbacks[0].*[0]"],
        ["theirs.yaml:10", "router_settings.redis_password"],
    ]
    assert "requests for odd NOW GO to the route *" in notes
    assert SECRET not in notes


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("- a", "is not a block of keys"),
        ("routes: []", "model_list: is missing"),
        ("model_list: {a: b}", "model_list: must be a list"),
        ("model_list: [{model_name: m}]", "has no litellm_params.model"),
        ("include: [gone.yaml]", r"include\[0\]: names no file"),
        (json.dumps({"model_list": [model("m", rpm="many")]}), "rpm: must be a number"),
        (json.dumps({"model_list": [model("m", mock_response="hi")]}), "No model can be"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(imported, text, error):
    with pytest.raises(ConfigError, match=error):
        imported(text=text)


async def test_litellms_own_fields_reach_no_provider(imported, start, a, b, api):
    config, _ = imported(model("m"))
    a.script(Status(503))
    proxy = await start(route={"drop_fields": config.routes[0].drop_fields})
    own = {"fallbacks": ["x"], "num_retries": 1, "api_key": SECRET, "litellm_metadata": {"a": 1}}
    async with proxy.post(api, metadata={"user_id": "u"}, **own) as response:
        assert response.status == 200
    for seen in (*a.requests, b.requests[0]):
        assert not own.keys() & seen.json.keys()
        assert ("metadata" in seen.json) == (api.name != "chat")


@pytest.mark.parametrize("spoken", [{}, {"api": "chat"}], ids=["as it is", "translated"])
async def test_a_deployments_settings_give_way_to_a_requests(imported, start, a, api, spoken):
    config, _ = imported(model("m", temperature=0.7, top_p=0.5))
    defaults = config.routes[0].targets[0].default_params
    proxy = await start(provider_a=spoken, target_a={"default_params": defaults})
    async with proxy.post(api, temperature=0) as response:
        assert response.status == 200
    assert (a.requests[0].json["temperature"], a.requests[0].json["top_p"]) == (0, 0.5)
