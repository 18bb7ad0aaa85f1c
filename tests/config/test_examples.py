import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import trustme
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

from proxy.config import load_config, warnings
from proxy.config.schema import SCHEMA_FILE, render

ROOT = Path(__file__).parents[2]
NAMES = ("minimal", "example", "company", "claude-code", "codex", "opencode", "fleet")
EXAMPLES = [ROOT / f"config/backstay.{name}.yaml" for name in NAMES]
SCHEMA = json.loads((ROOT / SCHEMA_FILE).read_text("utf-8"))


class DatesAsText(SafeConstructor):
    """Reads YAML as editors do."""


DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def schema_errors(text):
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = DatesAsText
    return list(jsonschema.Draft202012Validator(SCHEMA).iter_errors(yaml.load(text)))


@pytest.fixture(autouse=True)
def _what_the_examples_need(_own_environment, monkeypatch):
    for name in ("ANTHROPIC_API", "OPENAI_API", "OPENROUTER_API", "AZURE_OPENAI_API", "SUPPORT"):
        monkeypatch.setenv(f"{name}_KEY", name)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "k")
    monkeypatch.setenv("RESEARCH_KEY_SHA256", "ab" * 32)
    monkeypatch.setenv("REDIS_URL", "redis://redis")
    monkeypatch.setenv("POSTGRES_URL", "postgresql://postgres/backstay")
    monkeypatch.setenv("BACKSTAY_ADMIN_TOKEN", "t")
    trustme.CA().cert_pem.write_to_path("company-ca.pem")
    Path("gpu.key").write_text("k")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_loads_with_no_warning_and_fits_the_schema(example):
    assert warnings(load_config(Path(shutil.copy(example, ".")))) == []
    assert schema_errors(example.read_text("utf-8")) == []


def test_commented_example_shows_the_defaults():
    minimal, commented = (dict(load_config(path)) for path in EXAMPLES[:2])
    assert {key for key in minimal if minimal[key] != commented[key]} == {"providers", "routes"}


def test_schema_file_is_current():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert json.loads(render()) == SCHEMA, "run: python -m proxy.config.schema"


@pytest.mark.parametrize(
    ("line", "fits"),
    [
        ("stiky: {}", False),
        ("retry: {attempts: 0}", False),
        ("retry: {attempts: two}", False),
        ("retry: {attempts: '${N}'}", True),
        ("allowed_origins: https://a.example", True),
    ],
)
def test_schema_agrees_with_the_loader(line, fits):
    assert (schema_errors(EXAMPLES[0].read_text("utf-8") + line) == []) == fits
