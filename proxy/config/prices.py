"""What tokens cost: as the config says, or else as genai-prices' bundled data does."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache, partial
from operator import mul
from typing import TYPE_CHECKING, Annotated, Any, Self

from msgspec.structs import astuple
from pydantic import Field, model_validator

from proxy.config.errors import Problem, refuse
from proxy.config.fields import Section
from proxy.core.usage import Bill, Line

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Tariff = Callable[[Bill, float], float]
"""The dollars that a bill comes to at a time."""

# By preset. Any other server may charge what it likes for a model of the same name.
VENDORS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "azure": "azure",
    "openrouter": "openrouter",
    "gemini": "google",
    "google": "google",
    "vertex": "google",
    "bedrock": "aws",
    "deepseek": "deepseek",
    "groq": "groq",
    "mistral": "mistral",
}

# For models that the data has no such price for.
_SURCHARGES = {
    ("openai", "service_tier", "priority"): 2,
    ("openai", "service_tier", "fast"): 2,
    ("azure", "service_tier", "priority"): 2,
    ("anthropic", "inference_geo", "us"): 1.1,
}
_STANDARD = ("default", "standard", "auto", "global", "not_available")
# Gemini lists its models under `models/`. OpenRouter's suffixes choose a host, not a model.
_DECORATION = re.compile(r"^models/|:(nitro|floor|online|exacto)$")
_LONGEST_MODEL = 200
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """Dollars per million tokens, for each request, or both."""

    input: _Dollars | None = None
    output: _Dollars | None = None
    cache_read: _Dollars | None = None
    """Default: the price of input."""
    cache_write: _Dollars | None = None
    """Default: the price of input."""
    request: _Dollars | None = None
    """Dollars for each attempt that is charged, or each of its images, besides its tokens."""

    def cost(self, bill: Bill, _now: float) -> float:
        fee = (self.request or 0.0) * bill.pieces
        return sum((_cost(line, vars(self).get) for line in bill.lines), fee)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if {name for name, value in vars(self).items() if value is not None} != {"request"}:
            why = "is missing; a price has both input and output, or request alone"
            refuse(Problem((it,), why) for it in ("input", "output") if vars(self)[it] is None)
        return self


def listed_tariff(preset: str | None, model: str) -> Tariff | None:
    """The first call for a vendor's model imports the data, which is slow."""
    vendor = VENDORS.get(preset or "")
    info = _listed(vendor, model) if vendor else None
    return partial(_listed_cost, vendor, info) if vendor and info else None


def stated_cost(preset: str | None, bill: Bill) -> float | None:
    """OpenRouter's price depends on the host that it chose, and it has models that no list has."""
    return bill.usd if preset == "openrouter" else None


def _listed(vendor: str, model: str) -> "ModelInfo | None":
    if len(model) > _LONGEST_MODEL:
        return None
    return _find(vendor, model) or _find(vendor, _DECORATION.sub("", model))


@lru_cache(maxsize=1024)
def _find(vendor: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # Not through the snapshot, which would remember every name that a client makes up.
    snapshot = get_snapshot()
    provider = snapshot.find_provider(None, vendor, None)
    return provider.find_model(model, all_providers=snapshot.providers)


def _listed_cost(vendor: str, info: "ModelInfo", bill: Bill, now: float) -> float:
    """In floats, as the library's own sum costs as much as relaying a request."""
    when, usd = datetime.fromtimestamp(now, UTC), 0.0
    terms = {name: it for name, it in bill.terms.items() if it not in _STANDARD}
    for line in bill.lines:
        model = (line.model and _listed(vendor, line.model)) or info
        rates = partial(_rate, vars(model.get_prices(when, terms)), line.tokens.prompt)
        usd += _cost(line, rates) * _surcharge(vendor, model, terms)
    for fee, number in bill.fees.items():
        usd += number * float(vars(info.get_prices(when)).get(f"{fee}_kcount") or 0) / 1000
    return usd


def _rate(prices: Mapping[str, Any], prompt: int, kind: str) -> float | None:
    price = prices.get(f"{kind}_mtok")
    if price is None or not hasattr(price, "tiers"):
        return None if price is None else float(price)
    passed = (tier.price for tier in reversed(price.tiers) if prompt > tier.start)
    return float(next(passed, price.base))


def _surcharge(vendor: str, info: "ModelInfo", terms: Mapping[str, str]) -> float:
    factor = 1.0
    for name, value in terms.items():
        if not any(it.when.get(name) == value for it in info.price_variants or ()):
            factor *= _SURCHARGES.get((vendor, name, value), 1)
    return factor


def _cost(line: Line, rate: Callable[[str], float | None]) -> float:
    prompt, read, write = rate("input") or 0, rate("cache_read"), rate("cache_write")
    rates = {
        "input": prompt,
        "output": rate("output") or 0,
        "cache_read": prompt if read is None else read,
        "cache_write": prompt if write is None else write,
    }
    usd: float = sum(map(mul, astuple(line.tokens), rates.values()))
    for kind, number in line.special.items():
        if number:
            among = kind.rpartition("_")[0]
            usual = max(rates[among], 2 * prompt) if kind == "cache_write_1h" else rates[among]
            usd += min(number, getattr(line.tokens, among)) * ((rate(kind) or usual) - rates[among])
    return usd / 1e6
