"""The list of models, as Google's SDKs read it."""

from collections.abc import Sequence

from proxy.formats.base import Json
from proxy.formats.listing import Model


def entry(model: Model) -> Json:
    return {
        "name": f"models/{model.name}",
        "displayName": model.name,
        "supportedGenerationMethods": ["generateContent", "countTokens"],
        **model.limits("inputTokenLimit", "outputTokenLimit"),
    }


def listing(models: Sequence[Model]) -> Json:
    return {"models": [entry(model) for model in models]}
