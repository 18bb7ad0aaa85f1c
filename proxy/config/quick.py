"""A config with no file, from `--primary` and `--fallback`."""

import os
from collections.abc import Sequence

from proxy.config.errors import ConfigError, shown, suggest
from proxy.config.load import Adjust, parse_config
from proxy.config.root import Config
from proxy.providers.presets import PRESETS


def quick_config(
    primary: str, fallbacks: Sequence[str], *, listen: str | None = None, adjust: Adjust = dict
) -> Config:
    """One route for every model, from targets written as `PRESET` or `PRESET/MODEL`."""
    targets = [_target("--primary", primary)]
    for text in fallbacks:
        if (target := _target("--fallback", text)) in targets:
            raise ConfigError(
                f"--fallback: {shown(text)} is given twice; name another model, as in PRESET/MODEL"
            )
        targets.append(target)
    data = {
        "providers": {target["provider"]: _provider(target["provider"]) for target in targets},
        "routes": [{"name": "default", "model": "*", "targets": targets}],
    }
    return parse_config(adjust(data if listen is None else {**data, "listen": listen}))


def _target(option: str, text: str) -> dict[str, str]:
    name, slash, model = text.strip().partition("/")
    if (preset := name.lower()) not in PRESETS:
        raise ConfigError(f"{option}: no preset is named {shown(name)}; {suggest(preset, PRESETS)}")
    if slash and not model:
        raise ConfigError(f"{option}: the model is missing; write {preset} or {preset}/MODEL")
    return {"provider": preset, "model": model} if model else {"provider": preset}


def _provider(preset: str) -> dict[str, str]:
    if not (variable := PRESETS[preset].url_variable):
        return {}
    if not (url := os.environ.get(variable)):
        raise ConfigError(f"providers.{preset}: has no address; set the variable {variable}")
    return {"base_url": url}
