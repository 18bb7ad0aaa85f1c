"""What tokens cost: as the config says, or else as genai-prices' bundled data does."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from proxy.config.fields import Section
from proxy.model.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Tariff = Callable[[Usage, float], float]
"""The dollars that some usage costs at a time."""

# By preset. Any other server may charge what it likes for a model of the same name.
VENDORS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "azure": "azure",
    "openrouter": "openrouter",
    "gemini": "google",
    "deepseek": "deepseek",
    "groq": "groq",
    "mistral": "mistral",
}

_LONGEST_MODEL = 200
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """Dollars per million tokens."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    """Default: the price of input."""
    cache_write: _Dollars | None = None
    """Default: the price of input."""

    def cost(self, usage: Usage, _now: float) -> float:
        return _cost(usage, self.input, self.output, self.cache_read, self.cache_write)


def listed_tariff(preset: str | None, model: str) -> Tariff | None:
    """The first call for a vendor's model imports the data, which is slow."""
    known = preset in VENDORS and len(model) <= _LONGEST_MODEL
    return _listed(VENDORS[preset or ""], model) if known else None


@lru_cache(maxsize=1024)
def _listed(vendor: str, model: str) -> Tariff | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, info = get_snapshot().find_provider_model(model, None, vendor, None)
    except LookupError:
        return None
    return lambda usage, now: _listed_cost(info, usage, now)


def _listed_cost(info: "ModelInfo", usage: Usage, now: float) -> float:
    """In floats, as the library's own sum costs as much as relaying a request."""
    prices = vars(info.get_prices(datetime.fromtimestamp(now, UTC)))
    prompt = usage.input + usage.cache_read + usage.cache_write

    def rate(kind: str) -> float | None:
        price = prices.get(f"{kind}_mtok")
        if price is None or not hasattr(price, "tiers"):
            return None if price is None else float(price)
        passed = (tier.price for tier in reversed(price.tiers) if prompt > tier.start)
        return float(next(passed, price.base))

    return _cost(
        usage, rate("input") or 0, rate("output") or 0, rate("cache_read"), rate("cache_write")
    )


def _cost(
    usage: Usage, prompt: float, output: float, read: float | None, write: float | None
) -> float:
    return (
        usage.input * prompt
        + usage.output * output
        + usage.cache_read * (prompt if read is None else read)
        + usage.cache_write * (prompt if write is None else write)
    ) / 1e6
