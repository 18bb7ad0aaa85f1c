"""A whole LiteLLM config as the text of backstay's."""

import io
import re
import sys
import textwrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from proxy.cli.litellm.deployments import Deployments, timeouts
from proxy.cli.litellm.providers import Block
from proxy.cli.litellm.routes import Routes
from proxy.cli.litellm.source import Source, is_variable
from proxy.cli.litellm.trial import objections
from proxy.config import ConfigError
from proxy.config.tuning import Retry

# In the other formats, `metadata` is the provider's, and LiteLLM's is `litellm_metadata`.
_OWN_FIELDS = """
    fallbacks context_window_fallbacks content_policy_fallbacks context_window_fallback_dict
    disable_fallbacks max_fallbacks num_retries max_retries retry_policy cooldown_time timeout
    request_timeout stream_timeout api_base base_url api_key api_version custom_llm_provider
    headers extra_headers user_config model_list aws_access_key_id aws_secret_access_key
    aws_session_token aws_region_name vertex_credentials vertex_project vertex_location
    azure_ad_token mock_response mock_tool_calls mock_timeout mock_delay mock_testing_fallbacks
    mock_testing_context_fallbacks mock_testing_content_policy_fallbacks chat.metadata
    litellm_metadata litellm_session_id litellm_trace_id litellm_call_id tags guardrails cache
    caching ttl no-log drop_params additional_drop_params allowed_openai_params fastest_response
    prompt_id prompt_variables turn_off_message_logging langfuse_public_key langfuse_secret_key
    langfuse_secret langfuse_host langsmith_api_key
"""
_IMPLY_KEYS = re.compile(r"database_url|store_model_in_db|custom_auth|.*(jwt|oauth2).*")
_DEFAULT_RETRIES = 2
_WIDTH = 100


def convert(source: Source) -> str:
    if not source.listed("model_list"):
        source.root["model_list"].refuse(
            "is missing or empty; models that only LiteLLM's database has cannot be imported"
        )
    deployments = Deployments(source)
    if not (routes := Routes(source, deployments).build()):
        raise ConfigError(*source.report(unread=False), "No model can be imported.")
    _note_balancing(source, deployments)
    used = {it["provider"] for route in routes for it in _targets(route)}
    config = {
        "providers": {name: it for name, it in deployments.providers.items() if name in used},
        "routes": routes,
        "retry": _retry(source),
        **_breaker(source),
        "timeouts": timeouts(
            source.router["timeout"] or source.library["request_timeout"],
            source.router["stream_timeout"],
        ),
        "clients": _clients(source),
    }
    config = {key: value for key, value in config.items() if value != {}}
    if found := objections(config, source.root):
        raise ConfigError(*(f"It cannot be imported, as the result has: {it}" for it in found))
    return _text(config)


def _targets(route: Block) -> list[Block]:
    return [each for step in route["targets"] for each in step.get("pool", [step])]


def _note_balancing(source: Source, deployments: Deployments) -> None:
    if (strategy := source.router["routing_strategy"]) and strategy.text() != "simple-shuffle":
        strategy.lost("a pool divides sessions by weight alone")
    for first, *others in deployments.groups.values():
        if others:
            first.entry["model_name"].changes(
                "a session keeps to one of this model's deployments, and each has its own retries"
            )


def _retry(source: Source) -> Block:
    retries = source.routing("num_retries").fixed_number()
    retry: Block = {"attempts": 1 + (_DEFAULT_RETRIES if retries is None else retries)}
    if wait := source.router["retry_after"].fixed_number():
        source.router["retry_after"].changes("it is now the base of a jittered, doubling wait")
        retry |= {"backoff": wait, "max_wait": max(wait, Retry().max_wait)}
    return retry


def _breaker(source: Source) -> Block:
    allowed, cooldown = source.routing("allowed_fails"), source.router["cooldown_time"].number()
    if source.router["disable_cooldowns"].flag() or cooldown == 0:
        return {"breaker": None}
    breaker: Block = {}
    if (fails := allowed.fixed_number()) is not None:
        allowed.changes("it now counts requests that fail in a row, and not attempts in a period")
        breaker["failures"] = fails + 1
    return {"breaker": breaker | ({"cooldown": cooldown} if cooldown else {})}


def _clients(source: Source) -> Block:
    setting = source.general["master_key"]
    key = setting.text() or source.variable("LITELLM_MASTER_KEY")
    if not key and (
        "master_key" in source.general.entries() | source.library.entries()
        or source.environment["DATABASE_URL"]
        or any(map(_IMPLY_KEYS.fullmatch, source.general.entries()))
    ):
        key = "${LITELLM_MASTER_KEY}"
    if not key:
        setting.changes(
            "there is none, so no key is asked for, and only loopback is served; if LiteLLM has "
            "LITELLM_MASTER_KEY, set it and import again"
        )
        return {}
    setting.changes(
        f"{key if is_variable(key) and not setting else 'it'} is now the key of the client "
        "`master`, and not of the admin API; set `listen` to serve beyond loopback"
    )
    if not is_variable(key):
        setting.changes("the key is written in the output too; keep that private")
    return {"master": {"key": key}}


def _text(config: Block) -> str:
    fields = CommentedSeq(_OWN_FIELDS.split())
    fields.fa.set_flow_style()
    fields.yaml_set_anchor("litellm_fields")
    for name, provider in config["providers"].items():
        if provider.get("preset") == name:
            del provider["preset"]
    styled = {key: _styled(value, inline=key != "providers") for key, value in config.items()}
    for route in styled["routes"]:
        route["drop_fields"] = fields
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = sys.maxsize  # Its own wrapping is ragged.
    yaml.dump(styled, out := io.StringIO())
    return re.sub(r"(?m)^    drop_fields: .*", _wrapped, out.getvalue())


def _wrapped(line: re.Match[str]) -> str:
    return textwrap.fill(line[0], _WIDTH, subsequent_indent=" " * 6, break_on_hyphens=False)


def _styled(value: Any, *, inline: bool) -> Any:
    """A short block or list of plain values goes on one line."""
    if not isinstance(value, dict | list):
        return value
    children = value.values() if isinstance(value, dict) else value
    node = (
        CommentedMap({key: _styled(it, inline=inline) for key, it in value.items()})
        if isinstance(value, dict)
        else CommentedSeq(_styled(it, inline=inline) for it in value)
    )
    is_flat = not any(isinstance(it, dict | list) or is_variable(it) for it in children)
    if inline and is_flat and len(str(value)) < _WIDTH - 10:
        node.fa.set_flow_style()
    return node
