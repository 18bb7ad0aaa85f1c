"""Every YAML example is a config, or a part of one, that loads with no warning."""

import json
import re
from pathlib import Path

import pytest
import trustme

from proxy.config import ConfigError, load_config, warnings
from proxy.providers.presets import PRESETS
from tests.support.manual import example, manual, read_yaml

LITELLMS_OWN = example("docs/litellm.md", "model_list")
CONFIGS = [it for it in manual().blocks if it.language == "yaml" and it != LITELLMS_OWN]
FIRST = example("docs/getting-started.md", "provider: openrouter")
ITS_ERROR = example("docs/getting-started.md", "did you mean")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a text as it stands, with what its page leaves to the reader put after it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    trustme.CA().cert_pem.write_to_path("company-ca.pem")
    Path("audit.py").write_text(example("docs/hooks.md", "class Audit").text)

    def load(text):
        usual = filter(None, (preset.key_variable for preset in PRESETS.values()))
        for name in (*usual, *re.findall(r"\$\{(\w+)", text)):
            # Each differs, and passes for a key, a digest or a webhook's secret.
            monkeypatch.setenv(name, name.encode().hex().ljust(64, "0"))
        Path("backstay.yaml").write_text(text + the_rest(text))
        return load_config(Path("backstay.yaml"))

    return load


def the_rest(text):
    given = read_yaml(text)
    providers = re.findall(r"provider: ([\w-]+)", text) or ["local"]
    routes = [name for it in given.get("clients", {}).values() for name in it.get("routes", ())]
    target = {"provider": next(iter(given.get("providers", providers)))}
    target["price"] = {"input": 1, "output": 1}
    rest = {
        "providers": {name: {"base_url": "127.0.0.1:1"} for name in providers},
        "routes": [{"model": name, "targets": [target]} for name in routes or ["any"]],
    }
    return "".join(f"{key}: {json.dumps(it)}\n" for key, it in rest.items() if key not in given)


@pytest.mark.parametrize("block", CONFIGS, ids=str)
def test_the_example_loads_with_no_warning(block, load):
    assert warnings(load(block.text)) == []


def test_a_mistake_gets_the_error_that_the_page_shows(load):
    with pytest.raises(ConfigError) as caught:
        load(FIRST.text.replace("provider: openrouter", "provider: openruoter"))
    assert str(caught.value) == ITS_ERROR.text.strip()
