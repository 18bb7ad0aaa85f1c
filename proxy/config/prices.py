"""What tokens cost: as the config says, or else as genai-prices' bundled data does."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache, partial
from operator import mul
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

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
_LONGEST_NAME = 200
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Tier(NamedTuple):
    start: int
    """It is for a prompt of more tokens than this."""
    rates: Mapping[str, float]
    surcharge: float


class Price(Section):
    """Dollars per million tokens, for each request, or both."""

    input: _Dollars | None = None
    """For a million tokens of the prompt. Give this and `output`, or `request` alone."""
    output: _Dollars | None = None
    """For a million tokens of the answer."""
    cache_read: _Dollars | None = None
    """Default: the price of input."""
    cache_write: _Dollars | None = None
    """Default: the price of input."""
    request: _Dollars | None = None
    """Dollars for each attempt that is charged, or each of its images, besides its tokens."""

    def cost(self, bill: Bill, _now: float) -> float:
        fee = (self.request or 0.0) * bill.pieces
        return sum((_cost(line, vars(self)) for line in bill.lines), fee)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if {name for name, value in vars(self).items() if value is not None} != {"request"}:
            why = "is missing; a price has both input and output, or request alone"
            refuse(Problem((it,), why) for it in ("input", "output") if vars(self)[it] is None)
        return self


def listed_tariff(preset: str | None, model: str) -> Tariff | None:
    """The first call for a vendor's model imports the data, which is slow."""
    vendor = VENDORS.get(preset or "")
    return partial(_listed_cost, vendor, model) if vendor and _listed(vendor, model) else None


def stated_cost(preset: str | None, bill: Bill) -> float | None:
    """OpenRouter's price depends on the host that it chose, and it has models that no list has."""
    return bill.usd if preset == "openrouter" else None


def _listed(vendor: str, model: str) -> "ModelInfo | None":
    if len(model) > _LONGEST_NAME:
        return None
    return _find(vendor, model) or _find(vendor, _DECORATION.sub("", model))


@lru_cache(maxsize=1024)
def _find(vendor: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # Not through the snapshot, which would remember every name that a client makes up.
    snapshot = get_snapshot()
    provider = snapshot.find_provider(None, vendor, None)
    return provider.find_model(model, all_providers=snapshot.providers)


def _listed_cost(vendor: str, model: str, bill: Bill, now: float) -> float:
    """In floats, as the library's own sum costs as much as relaying a request."""
    usd, terms = 0.0, []
    for name, value in bill.terms.items():
        if value not in _STANDARD:
            terms.append((name, value[:_LONGEST_NAME]))
    for line in bill.lines:
        priced_as = line.model if line.model and _listed(vendor, line.model) else model
        for tier in _tiers(vendor, priced_as, int(now // 60), *terms):
            if line.tokens.prompt > tier.start:
                usd += _cost(line, tier.rates) * tier.surcharge
                break
    if bill.fees and (info := _listed(vendor, model)):
        prices = vars(info.get_prices(datetime.fromtimestamp(now, UTC)))
        for fee, number in bill.fees.items():
            usd += number * float(prices.get(f"{fee}_kcount") or 0) / 1000
    return usd


@lru_cache(maxsize=256)
def _tiers(vendor: str, model: str, minute: int, *terms: tuple[str, str]) -> list[_Tier]:
    """The highest first. Listed prices change only on the minute."""
    info, asked = _listed(vendor, model), dict(terms)
    assert info
    listed = vars(info.get_prices(datetime.fromtimestamp(minute * 60, UTC), asked))
    prices = {
        name.removesuffix("_mtok"): price
        for name, price in listed.items()
        if name.endswith("_mtok") and price is not None
    }
    starts = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    surcharge = _surcharge(vendor, info, asked)
    return [
        _Tier(start, {kind: _rate(price, start + 1) for kind, price in prices.items()}, surcharge)
        for start in sorted({-1, *starts}, reverse=True)
    ]


def _rate(price: Any, prompt: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    passed = (tier.price for tier in reversed(price.tiers) if prompt > tier.start)
    return float(next(passed, price.base))


def _surcharge(vendor: str, info: "ModelInfo", terms: Mapping[str, str]) -> float:
    factor = 1.0
    for name, value in terms.items():
        if not any(it.when.get(name) == value for it in info.price_variants or ()):
            factor *= _SURCHARGES.get((vendor, name, value), 1)
    return factor


def _cost(line: Line, rates: Mapping[str, float | None]) -> float:
    """`rates` are for a million tokens, by their kind."""
    prompt, read, write = rates.get("input") or 0, rates.get("cache_read"), rates.get("cache_write")
    plain = {
        "input": prompt,
        "output": rates.get("output") or 0,
        "cache_read": prompt if read is None else read,
        "cache_write": prompt if write is None else write,
    }
    usd: float = sum(map(mul, astuple(line.tokens), plain.values()))
    for kind, number in line.special.items():
        if number:
            paid = plain[among := kind.rpartition("_")[0]]
            usual = max(paid, 2 * prompt) if kind == "cache_write_1h" else paid
            usd += min(number, getattr(line.tokens, among)) * ((rates.get(kind) or usual) - paid)
    return usd / 1e6
