"""The config's keys, defaults and presets, as the manual has them and as the code does."""

import json
import re
from typing import Annotated, get_args

import pytest
from pydantic import BaseModel, TypeAdapter, ValidationError

from proxy.config import Config, Provider
from proxy.config.reload import NEED_RESTART
from proxy.config.schema import SCHEMA_FILE
from proxy.formats import FORMATS
from proxy.providers.presets import PRESETS
from tests.docs.reference import Reference, passage
from tests.support.manual import ROOT, codes, manual, read_yaml

CONFIGURATION = "docs/configuration.md"

# The heading of each table of keys, and the block that its keys are in.
TABLES = {
    "Other keys": "",
    "Providers": "providers.",
    "Routes": "routes.",
    "Targets": "routes.targets.pool.",
    "Profiles": "routes.targets.pool.profile.",
    "Clients": "clients.",
    "Approvals": "approvals.",
}
ENTRY = re.compile(r"`(?P<key>[^`:]+)(: (?P<default>[^`]+))?`(?P<required> \(required\))?")
# A default of None or of nothing, whose effect the manual gives in words.
UNSET = "no value"


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for each in get_args(annotation) for model in models_in(each)]


def keys_of(model, prefix=""):
    """Each key's path, its name where it is declared, and its field."""
    for name, field in model.model_fields.items():
        owner = next(each for each in model.__mro__ if name in each.__annotations__)
        path = prefix + (field.alias or name)
        yield path, f"{owner.__name__}.{name}", field
        for inner in models_in(field.annotation):
            yield from keys_of(inner, f"{path}.")


KEYS = {path: (name, field) for path, name, field in keys_of(Config)}


def actual_keys():
    facts = {}
    for name, field in KEYS.values():
        if not models_in(field.annotation):
            unset = field.default_factory or field.default in (None, "", ())
            facts[name] = "required" if field.is_required() else UNSET if unset else field.default
    return facts


def documented_keys(pages):
    facts = {}
    for heading, prefix in TABLES.items():
        for keys, _ in pages[CONFIGURATION].rows("key", heading):
            for entry in ENTRY.finditer(keys):
                path = prefix + re.sub(r"\[]|\.NAME", "", entry["key"])
                if path not in KEYS:
                    facts[path] = entry[0]
                elif not models_in((known := KEYS[path])[1].annotation):
                    facts[known[0]] = default_in(entry, known[1])
    return facts


def default_in(entry, field):
    """A value is read as the loader would read it."""
    if not (value := entry["default"]):
        return "required" if entry["required"] else UNSET
    kind = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    try:
        return TypeAdapter(kind).validate_python(read_yaml(value) if value[0] == "[" else value)
    except ValidationError:
        return value


def documented_presets(pages):
    facts = {}
    for names, url, formats, variable in pages[CONFIGURATION].rows("preset", "Presets"):
        (name,) = codes(names)
        leads_to = endpoint_of(name, codes(url)[0]) if name in PRESETS and codes(url) else None
        facts[name] = (leads_to, formats.split(", "), variable.strip("`") or None)
    return facts


def actual_presets():
    return {
        name: (it.origin and endpoint_of(name, it.origin), list(it.roots), it.key_variable)
        for name, it in PRESETS.items()
    }


def endpoint_of(preset, base_url):
    provider = Provider(preset=preset, base_url=base_url, api_key="k")
    return provider.url(provider.api[0], "")


REFERENCES = {
    "keys": Reference(
        documented_keys,
        actual_keys,
        [
            (CONFIGURATION, "`heartbeat: 10s`", "`heartbeat: 15s`"),
            (CONFIGURATION, "`retry.attempts: 2`", "`retry.attempts`"),
            (CONFIGURATION, "`provider` (required)", "`provider`"),
            (CONFIGURATION, "`query` |", "`query`, `cookies` |"),
            (CONFIGURATION, "`price.cache_write`, ", ""),
        ],
    ),
    "presets": Reference(
        documented_presets,
        actual_presets,
        [
            (CONFIGURATION, "api.groq.com/openai/v1", "api.groq.com/openai/v2"),
            (CONFIGURATION, "| chat | `MISTRAL", "| chat, messages | `MISTRAL"),
            (CONFIGURATION, "`GROQ_API_KEY`", "`GROQ_KEY`"),
            (CONFIGURATION, "| `vllm` |", "| `sglang` |"),
        ],
    ),
    "keys that need a restart": Reference(
        lambda pages: codes(passage(pages["docs/operating.md"], "answers 400.", "keep their")),
        lambda: NEED_RESTART,
        [("docs/operating.md", "`admin.listen`,", "")],
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_agrees_with_the_code_and_a_mistake_is_noticed(name):
    REFERENCES[name].check()


def test_the_schema_describes_every_key():
    """A key that holds a block is described by that block."""
    schema = json.loads((ROOT / SCHEMA_FILE).read_text("utf-8"))
    blocks = {name: it for name, it in schema["$defs"].items() if "properties" in it}
    bare = [
        f"{name}.{key}"
        for name, block in {"Config": schema, **blocks}.items()
        for key, it in block["properties"].items()
        if not it.get("description") and not any(f'/{each}"' in json.dumps(it) for each in blocks)
    ]
    assert bare == []


def test_each_base_url_leads_where_the_table_says():
    rows = manual()[CONFIGURATION].rows("you write")
    assert rows
    for written, chat, messages in rows:
        base = codes(written)[0]
        provider, origin = Provider(base_url=base), "https://llm.example.com"
        for api, cell in (("chat", chat), ("messages", messages)):
            endpoint = FORMATS[api].endpoint
            expected = base if cell == "that URL" else origin + codes(cell)[0]
            assert provider.url(endpoint.api, endpoint.path) == expected


def test_each_key_that_the_prose_names_exists():
    blocks = "|".join({path.partition(".")[0] for path in KEYS if "." in path})
    named = {
        span.partition(":")[0]
        for page in manual().values()
        for span in page.spans
        if re.fullmatch(rf"({blocks})\.[a-z_]+(: .*)?", span) and not span.endswith((".md", ".py"))
    }
    log_events = {
        each for row in manual()["docs/monitoring.md"].rows("event") for each in codes(row[0])
    }
    tails = {tail for path in KEYS for tail in (path, path.partition(".")[2])}
    assert "sticky.ttl" in named
    assert named - tails - log_events == set()
