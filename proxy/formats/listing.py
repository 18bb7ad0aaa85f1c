"""The list of models, in one shape that OpenAI's and Anthropic's SDKs both read."""

from collections.abc import Sequence
from dataclasses import dataclass

from proxy.formats.base import Json


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    context_window: int | None
    max_output_tokens: int | None

    def limits(self, window: str, output: str) -> Json:
        """Those that are known, under these names."""
        both = {window: self.context_window, output: self.max_output_tokens}
        return {name: tokens for name, tokens in both.items() if tokens}


def entry(model: Model) -> Json:
    openai = {"object": "model", "created": 0, "owned_by": "backstay"}
    anthropic = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "display_name": model.name}
    return {
        "id": model.name,
        **openai,
        **model.limits("context_window", "max_output_tokens"),
        **anthropic,
        **model.limits("max_input_tokens", "max_tokens"),
    }


def listing(models: Sequence[Model]) -> Json:
    return {
        "object": "list",
        "data": [entry(model) for model in models],
        "has_more": False,
        "first_id": models[0].name if models else None,
        "last_id": models[-1].name if models else None,
    }
