"""Checks a config as `check` would, where its variables and files may not exist."""

from collections.abc import Mapping

from proxy.cli.litellm.source import Setting, is_variable
from proxy.config import ConfigError, parse_config

_STAND_INS = {
    "base_url": "https://llm.example.com",
    "role_arn": "arn:aws:iam::1:role/any",
}
_NEEDED = {"bedrock": {"region": "any"}, "vertex": {"project": "any"}}


def objections(config: Mapping[str, object], origin: Setting) -> list[str]:
    """An extra that is not installed is no fault of the config's, and is only noted."""
    try:
        parse_config({key: _standing_in(key, value) for key, value in config.items()})
    except ConfigError as error:
        lines = str(error).splitlines()
        for line in lines:
            if "pip install" in line:
                origin.changes(f"it {line.partition(': ')[2]}")
        return [line for line in lines if "pip install" not in line]
    return []


def _standing_in(key: str, value: object) -> object:
    if isinstance(value, list):
        return [_standing_in(key, each) for each in value]
    if isinstance(value, dict):
        block = _NEEDED.get(str(value.get("preset", key)), {}) | value
        block.pop("credentials_file", None)
        return {name: _standing_in(name, each) for name, each in block.items()}
    if not is_variable(value):
        return value
    is_name = key in ("model", "name")  # Two must stay two, and a pattern must keep its stars.
    return str(value).replace("${", "<").replace("}", ">") if is_name else _STAND_INS.get(key, "1")
