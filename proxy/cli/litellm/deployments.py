"""The entries of `model_list`, each as a provider and a target on it."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from urllib.parse import urlsplit

from proxy.cli.litellm.providers import (
    Block,
    NoEquivalentError,
    Params,
    provider_for,
    vendor_and_model,
)
from proxy.cli.litellm.source import Setting, Source, is_variable
from proxy.cli.litellm.trial import objections
from proxy.config.address import is_loopback
from proxy.config.errors import shown
from proxy.providers.presets import PRESETS

_PRICES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cache_read",
    "cache_creation_input_token_cost": "cache_write",
}
_LIMITS = {"rpm": "requests_per_minute", "tpm": "tokens_per_minute"}
_ENDPOINTS = {
    "images": "image_generation|image_edit|dall-e|gpt-image",
    "audio": "audio_|whisper|tts|transcribe",
    "moderations": "moderation",
    "rerank": "rerank",
    "completions": "^completion |turbo-instruct",
}
_SAMPLING = {"temperature": "temperature", "top_p": "topP"}
_OF_CLAUDE = (*_SAMPLING, "top_k")
_OF_CHAT = (
    *(*_SAMPLING, "top_k", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("reasoning_effort", "response_format", "service_tier", "parallel_tool_calls"),
)


@dataclass(frozen=True, slots=True, eq=False)
class Deployment:
    entry: Setting
    group: str
    """Its `model_name`."""
    target: Block
    """Its `model` has a star wherever LiteLLM's has."""
    order: float | None
    shares: tuple[float | str, ...]
    """Its weight, rpm and tpm. The first that any in its group has divides the load."""
    endpoints: tuple[str, ...]


class Deployments:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._credentials = {
            each["credential_name"].text(): each["credential_values"]
            for each in source.listed("credential_list")
        }
        self.providers: dict[str, Block] = {}
        self.groups: dict[str, list[Deployment]] = {}
        self.left_out: dict[str, Setting] = {}
        """The groups that have lost a deployment, each with such an entry."""
        for entry in source.listed("model_list"):
            if not (group := entry["model_name"].text()):
                entry.refuse("has no model_name; add one")
            try:
                deployment = self._read(entry, group)
            except NoEquivalentError as error:
                entry.lost(f"{shown(group)}: {error}")
                self.left_out[group] = entry
            else:
                self.groups.setdefault(group, []).append(deployment)

    def _read(self, entry: Setting, group: str) -> Deployment:
        params, info = self._params(entry), entry["model_info"]
        if not params("model").text():
            entry.refuse("has no litellm_params.model; add one")
        if params("mock_response"):
            raise NoEquivalentError("it has a mock_response; see `backstay simulate`")
        if info["team_id"] or info["blocked"].flag():
            raise NoEquivalentError("it is blocked or one team's, and would be open to all")
        vendor, model = vendor_and_model(params)
        provider, model = provider_for(vendor, model, params, self._source)
        if model.count("*") > group.count("*"):
            raise NoEquivalentError("its model has a * that its model_name does not fill")
        base = (info["base_model"] or params("base_model")).text()
        base = base.removeprefix(f"{vendor}/")
        if vendor == "bedrock" and params("model_id"):
            base, model = base or model, params("model_id").text()
        target = {
            "model": model,
            "base_model": base,
            "context_window": info["max_input_tokens"].number(),
            "max_output_tokens": _cap(params),
            **_fields(params, provider, f"{model} {base}"),
            "price": _price(params, info, model),
            "timeouts": timeouts(
                params("timeout") or params("request_timeout"),
                params("stream_timeout"),
                streams_too=not self._source.router["stream_timeout"],
            ),
        }
        target = {key: value for key, value in target.items() if value}
        rates = {key: params(key) or entry[key] or info[key] for key in _LIMITS}
        provider |= self._limits(rates, params)
        trial = {"model": group, "targets": [{"provider": "it", **target}]}
        if found := objections({"providers": {"it": provider}, "routes": [trial]}, entry):
            raise NoEquivalentError(re.sub(r"^(providers\.it|routes\S*\])\.?(: )?", "", found[0]))
        if params("api_key") and not is_variable(provider.get("api_key")):
            params("api_key").changes("the key is written in the output too; keep that private")
        kind = f"{info['mode'].text()} {model}"
        return Deployment(
            entry,
            group,
            {"provider": self._named(vendor, provider), **target},
            params("order").fixed_number(),
            tuple(params(key).number() or 0 for key in ("weight", *_LIMITS)),
            tuple(name for name, signs in _ENDPOINTS.items() if re.search(signs, kind)),
        )

    def _params(self, entry: Setting) -> Params:
        blocks = [entry["litellm_params"], self._source.router["default_litellm_params"]]
        if named := blocks[0]["litellm_credential_name"]:
            if named.text() not in self._credentials:
                raise NoEquivalentError("its credential is not in credential_list; add it there")
            blocks.insert(1, self._credentials[named.text()])
        return lambda key: next((it[key] for it in blocks if it[key]), blocks[0][key])

    def _limits(self, rates: dict[str, Setting], params: Params) -> Block:
        limits = {_LIMITS[key]: it.number() for key, it in rates.items() if it.number()}
        if limits:
            (rates["rpm"] or rates["tpm"]).changes(
                "it is always a limit now; if it was only a weight, remove the provider's `limits`"
            )
        most = (
            params("max_parallel_requests") or self._source.router["default_max_parallel_requests"]
        )
        if most.number():
            most.changes("past it, a request goes to the next target or gets 503, and never waits")
        block = {"limits": limits, "concurrent": most.number()}
        return {key: value for key, value in block.items() if value}

    def _named(self, vendor: str, provider: Block) -> str:
        """Deployments share a provider, unless it has limits: those are each deployment's own."""
        if not provider.keys() & {"limits", "concurrent"}:
            for name, known in self.providers.items():
                if known == provider:
                    return name
        stem = _stem(vendor, provider)
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        # A preset's name would bring that preset.
        taken = self.providers.keys() | PRESETS.keys() - {provider.get("preset")}
        self.providers[name := next(it for it in names if it not in taken)] = provider
        return name


def timeouts(whole: Setting, stream: Setting, *, streams_too: bool = True) -> Block:
    limit, first = whole.number(), stream.number()
    if first:
        stream.changes("it bounds the wait for the first content, unless no other target is left")
    limits = {
        "first_token": first or (streams_too and limit),
        "unstreamed": limit,
        "response": limit,
    }
    return {key: value for key, value in limits.items() if value}


def _stem(vendor: str, provider: Block) -> str:
    preset = provider.get("preset")
    if preset == "azure" or (vendor == "openai" and not preset):
        url = provider["base_url"]
        if variable := re.match(r"\$\{(\w+?)(_API)?(_BASE)?(_URL|_ENDPOINT)?[:}]", url):
            return variable[1].lower().replace("_", "-")
        if not is_variable(url):
            host = urlsplit(url if "//" in url else f"//{url}").hostname or ""
            label = re.match(r"(?:api\.)?([a-z][\w-]*)", host)
            return "local" if is_loopback(host) else label[1] if label else "server"
    return str(preset or vendor)


def _cap(params: Params) -> float | str | None:
    if limit := params("max_tokens") or params("max_completion_tokens"):
        limit.changes("it is now a cap on what a request asks for, and not a default")
    return limit.number()


def _price(params: Params, info: Setting, model: str) -> Block:
    given = {name: params(key) or info[key] for key, name in _PRICES.items()}
    price = {
        name: float(Decimal(str(each)) * 10**6)
        for name, setting in given.items()
        if (each := setting.fixed_number()) is not None
    }
    if "embed" in model and "input" in price:
        price.setdefault("output", 0)
    if price.keys() >= {"input", "output"}:
        return price
    for name in price:
        given[name].lost("a price needs both input_cost_per_token and output_cost_per_token")
    return {}


def _fields(params: Params, provider: Block, model: str) -> Block:
    """The fields that it sets, in its provider's format, which may have to be narrowed to one."""
    preset, holder = provider.get("preset"), ""
    is_cloud = preset in ("bedrock", "vertex")
    is_claude = preset == "anthropic" or (is_cloud and "claude" in model)
    if not is_claude and (is_cloud or preset == "google"):
        holder = "inferenceConfig" if preset == "bedrock" else "generationConfig"
    is_chat = not (is_claude or holder or provider.get("api") == "responses")
    names = _OF_CHAT if is_chat else _OF_CLAUDE if is_claude else tuple(_SAMPLING)
    defaults: Block = {name: params(name).json() for name in names if params(name)}
    forced = params("extra_body").entries() if is_chat else {}
    if is_claude and params("thinking"):  # Only under `params` is it fitted to the history.
        forced["thinking"] = params("thinking")
        params("thinking").changes("it now replaces a request's own, and is not just a default")
    if holder and defaults:
        defaults = {holder: {_SAMPLING[name]: it for name, it in defaults.items()}}
    if is_chat and preset and (defaults | forced).keys() - _SAMPLING.keys():
        provider["api"] = "chat"
    dropped = [] if holder else [it.text() for it in params("additional_drop_params").items()]
    return {
        "default_params": {name: it for name, it in defaults.items() if name not in dropped},
        "params": {name: it.json() for name, it in forced.items()} | dict.fromkeys(dropped),
    }
