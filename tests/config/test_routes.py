import pytest

from proxy.config import is_glob, quick_config, warnings


def targets(*providers):
    return {"targets": [{"provider": name} for name in providers]}


@pytest.mark.parametrize(
    ("model", "route"),
    [
        ("claude-opus", "claude-opus"),
        ("claude-opus\n", "claude-*"),
        ("claude-a/b", "claude-*"),
        ("o3", "claude-*"),
        ("big[1m]", "big[1m]"),
        ("Claude-opus", None),
        ("my-claude-opus", None),
    ],
)
def test_first_matching_route_wins(routed, model, route):
    config = routed(
        {"model": "claude-opus"}, {"model": ["claude-*", "o[0-9]"]}, {"model": "big[1m]"}
    )
    assert getattr(config.route_for(model), "name", None) == route


def test_only_wildcards_make_a_glob():
    assert all(map(is_glob, ["*", "gpt-?", "o[13]"]))
    assert not is_glob("meta/llama-3.1:8b")


def test_target_is_named_by_model_only_where_its_provider_repeats(routed):
    listed = [
        {"provider": "chat"},
        {"provider": "chat", "model": "b"},
        {"provider": "chat", "model": "b", "name": "own"},
        {"provider": "both", "model": "c"},
    ]
    names = [target.name for target in routed({"targets": listed}).routes[0].targets]
    assert names == ["chat", "chat/b", "own", "both"]


def test_targets_timeouts_lie_over_the_top_level_ones(routed):
    listed = [{"provider": "chat", "timeouts": {"first_token": "2m"}}, {"provider": "both"}]
    config = routed({"targets": listed}, timeouts={"idle": 7})
    own, plain = map(config.timeouts_for, config.routes[0].targets)
    assert (own.first_token, own.idle, own.drain) == (120, 7, 30)
    assert own.model_fields_set == {"first_token", "idle"}
    assert plain.model_fields_set == {"idle"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"provider": "chta"}, "provider: no provider is named chta; did you mean chat?"),
        ({"provider": "groq"}, "provider: no provider is named groq; add `groq:` under providers"),
        ({"params": {"model": "x"}}, "params.model: cannot be set here"),
        ({"params": {"stream": True}}, "params.stream: is for the client"),
        ({"params": {"top_p": float("nan")}}, "params.top_p: cannot be sent as JSON"),
        ({"timeouts": {"drain": 1}}, "timeouts.drain: unknown key"),
        ({"timeouts": {"idel": 1}}, "timeouts.idel: unknown key; did you mean idle?"),
        ({"max_output_tokens": 0}, "max_output_tokens: must be at least 1"),
        ({"default_params": {"n": 2}}, "default_params: n sets the size of an answer"),
        ({"continuation": "prefil"}, "continuation: no such way; did you mean prefill"),
    ],
)
def test_bad_target_is_refused(routed, refusal, keys, message):
    said = refusal(routed, {"targets": [{"provider": "chat", **keys}]})
    assert said.startswith(f"routes[0].targets[0].{message}")


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ([], "routes: is empty"),
        ([targets()], "routes[0].targets: is empty"),
        ([{"model": "a, b"}], "routes[0].model[0]: holds a comma"),
        ([{}, {}], "routes[1].name: routes[0] is also named *"),
        ([targets("chat", "chat")], "routes[0].targets[1].name: targets[0] is also named chat"),
    ],
)
def test_bad_routes_are_refused(routed, refusal, routes, message):
    assert refusal(routed, *routes).startswith(message)


def test_fallback_that_translation_cannot_serve_is_warned_of(routed):
    config = routed(
        targets("both", "chat", "messages"), {"model": "x", **targets("both", "forwarded")}
    )
    same_model, forwarded = (line for line in warnings(config) if ": target" in line)
    assert "target messages speaks another format" in same_model
    assert "target forwarded is skipped for responses requests" in forwarded


@pytest.mark.parametrize(
    ("first", "second", "hidden"),
    [
        ("*", "gpt-4", True),
        ("gpt-*", "gpt-4*", True),
        ("o*", "o[13]", True),
        ("gpt-4*", "gpt-*", False),
        ("gpt-?", "gpt-*", False),
    ],
)
def test_route_hidden_by_an_earlier_one_is_warned_of(routed, first, second, hidden):
    said = warnings(routed({"model": first}, {"model": second}))
    assert any("never reaches" in line for line in said) == hidden


def test_unused_provider_is_warned_of(routed):
    said = "\n".join(warnings(routed(targets("chat", "both"))))
    assert "provider keyed: no route uses it" in said
    assert "both" not in said


def test_dated_version_on_azures_undated_path_is_warned_of(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://r.example?api-version=2024-10-21")
    (line,) = warnings(quick_config("azure", []))
    assert "takes no dated api-version" in line


def test_quick_config_routes_every_model_through_presets(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "k")
    config = quick_config("Ollama", ["openrouter/meta/llama"], listen="localhost:1")
    route = config.route_for("anything")
    assert (route.name, config.listen.port) == ("default", 1)
    assert [(t.name, t.model) for t in route.targets] == [
        ("ollama", None),
        ("openrouter", "meta/llama"),
    ]


@pytest.mark.parametrize(
    ("fallback", "message"),
    [
        ("opnai/x", "--fallback: no preset is named opnai; did you mean openai?"),
        ("openai/", "the model is missing"),
        ("openai", "set the variable OPENAI_API_KEY"),
        ("azure/d", "set the variable AZURE_OPENAI_ENDPOINT"),
        ("ollama", "ollama is given twice"),
    ],
)
def test_quick_config_says_what_it_lacks(refusal, fallback, message):
    assert message in refusal(quick_config, "ollama", [fallback])
