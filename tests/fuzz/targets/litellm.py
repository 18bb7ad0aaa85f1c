"""A LiteLLM config: refused with a ConfigError or made into YAML, and no note has a key."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from proxy.cli.litellm.convert import convert
from proxy.cli.litellm.source import Source
from proxy.config import ConfigError
from proxy.config.document import Document

SOURCES = ["cli/litellm"]
_SECRET = "q7Zw0Lm4Xc9Vb2Nk5Hj8Tr1y"
_MODELS = f"""\
model_list:
  - model_name: a
    litellm_params: {{model: openai/gpt-4o, api_key: sk-{_SECRET}, rpm: 10, temperature: 0.5}}
  - model_name: a
    litellm_params:
      {{model: azure/d, api_base: "https://h.example", api_key: os.environ/KEY, weight: 2}}
    model_info: {{base_model: azure/gpt-4o, input_cost_per_token: 0.00001}}
  - model_name: b
    litellm_params: {{model: bedrock/anthropic.claude-v2, aws_region_name: us-east-1, order: 1}}
  - model_name: "c/*"
    litellm_params: {{model: "vertex_ai/*", vertex_project: p, extra_headers: {{x-a: b}}}}
"""
_SETTINGS = f"""\
router_settings:
  fallbacks: [{{a: [b]}}]
  context_window_fallbacks: [{{b: [a]}}]
  model_group_alias: {{d: a}}
  num_retries: 1
  retry_after: 2
  allowed_fails: 3
  cooldown_time: 30
litellm_settings: {{request_timeout: 60, default_fallbacks: [b], drop_params: true}}
general_settings: {{master_key: sk-{_SECRET}}}
environment_variables: {{OPENAI_API_KEY: sk-{_SECRET}}}
"""


def seeds():
    for text in (_MODELS, _MODELS + _SETTINGS):
        yield text.encode()
        yield b" " + json.dumps(Document(text).data).encode()  # It mutates by structure.


def check(data):
    if b"include" in data:  # It could name any file of this machine.
        return
    with TemporaryDirectory() as folder, patch.object(os, "environ", {"HOME": folder}):
        (path := Path(folder, "litellm.yaml")).write_bytes(data)
        try:
            text = convert(source := Source(path))
        except ConfigError as error:
            notes = str(error)
        else:
            notes = "\n".join(source.report())
            written = Document(text)
            assert written.data["routes"] and not written.problems, text
    assert f"sk-{_SECRET}".encode() not in notes.encode(), notes
