"""A deployment's provider: from LiteLLM's prefix and parameters to a block under `providers`."""

import re
from collections.abc import Callable
from typing import Any

from proxy.cli.litellm.source import Setting, Source, is_variable
from proxy.config.errors import shown
from proxy.providers.presets import PRESETS

Block = dict[str, Any]
Params = Callable[[str], Setting]
"""A deployment's parameter by its name, wherever the file gives it."""

_SAME_AS = {
    "ollama_chat": "ollama",
    "vertex_ai_beta": "vertex_ai",
    "bedrock_converse": "bedrock",
    "custom_openai": "openai",
    "text-completion-openai": "openai",
}
_BY_NAME = {
    r"(ft:)?(gpt-|chatgpt-|o\d|text-embedding-|dall-e|whisper|tts-|omni-moderation)": "openai",
    "claude-": "anthropic",
    "gemini-": "vertex_ai",
    r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere)\.": "bedrock",
}
_PRESETS = {
    **{it: it for it in ("openai", "anthropic", "openrouter", "deepseek", "groq", "mistral")},
    "gemini": "google",
    "ollama": "ollama",
    "hosted_vllm": "vllm",
}
# Those that speak OpenAI's chat, with the usual address if there is one.
_COMPATIBLE = {
    "cerebras": "https://api.cerebras.ai/v1",
    "dashscope": "https://dashscope.aliyuncs.com/compatible-mode/v1",
    "deepinfra": "https://api.deepinfra.com/v1/openai",
    "fireworks_ai": "https://api.fireworks.ai/inference/v1",
    "moonshot": "https://api.moonshot.ai/v1",
    "nvidia_nim": "https://integrate.api.nvidia.com/v1",
    "perplexity": "https://api.perplexity.ai",
    "sambanova": "https://api.sambanova.ai/v1",
    "together_ai": "https://api.together.xyz/v1",
    "vercel_ai_gateway": "https://ai-gateway.vercel.sh/v1",
    "xai": "https://api.x.ai/v1",
    "zai": "https://api.z.ai/api/paas/v4",
    **dict.fromkeys(("litellm_proxy", "llamafile", "lm_studio", "openai_like"), ""),
}
_OTHER_VARIABLES = {
    "OPENAI_API_BASE": ("OPENAI_BASE_URL",),
    "ANTHROPIC_API_BASE": ("ANTHROPIC_BASE_URL",),
    "AZURE_API_KEY": ("AZURE_OPENAI_API_KEY",),
    "GEMINI_API_KEY": ("GOOGLE_API_KEY",),
    "TOGETHER_AI_API_KEY": ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY"),
    "FIREWORKS_AI_API_KEY": ("FIREWORKS_API_KEY",),
}
_AWS_VARIABLES = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")


class NoEquivalentError(Exception):
    """Why a deployment is left out."""


def vendor_and_model(params: Params) -> tuple[str, str]:
    model, stated = params("model").text(), params("custom_llm_provider").text()
    prefix, slash, rest = model.partition("/")
    if stated:
        return _SAME_AS.get(stated, stated), model.removeprefix(f"{stated}/")
    if slash:
        return _SAME_AS.get(prefix, prefix), rest
    if is_variable(model):
        raise NoEquivalentError(
            "its provider is inside a variable; add custom_llm_provider, and take the prefix out "
            "of the variable"
        )
    if vendor := next((it for start, it in _BY_NAME.items() if re.match(start, model)), None):
        return vendor, model
    if not params("api_base"):
        raise NoEquivalentError("its model names no provider; write PROVIDER/MODEL, or PROVIDER/*")
    params("model").changes("it names no provider, so api_base is taken to speak OpenAI's chat")
    return "openai", model


def provider_for(vendor: str, model: str, params: Params, source: Source) -> tuple[Block, str]:
    """With its name for the model."""
    if vendor == "azure":
        block, model = _azure(model, params, source)
    elif vendor == "azure_ai":
        block = _foundry(model, params)
    elif vendor == "bedrock":
        block, model = _bedrock(model, params, source)
    elif vendor == "vertex_ai":
        block = _vertex(model, params, source)
    elif vendor in _PRESETS or vendor in _COMPATIBLE:
        block = _keyed(vendor, model, params, source)
    else:
        raise NoEquivalentError(
            f"the provider {shown(vendor)} has no equivalent; if it speaks OpenAI's chat, write "
            "openai/MODEL with its api_base"
        )
    if vendor == "openai" and model.startswith("responses/"):
        block["api"], model = "responses", model.removeprefix("responses/")
    if vendor == "fireworks_ai" and not model.startswith("accounts/"):
        model = f"accounts/fireworks/models/{model}"
    headers = params("headers").entries() | params("extra_headers").entries()
    if vendor == "openai" and params("organization"):
        headers["OpenAI-Organization"] = params("organization")
    block["headers"] = {name: value.text() for name, value in headers.items()}
    return {key: value for key, value in block.items() if value}, model


def _usual(source: Source, vendor: str, what: str) -> str:
    name = f"{vendor.upper()}_API_{what}"
    return source.variable(name, *_OTHER_VARIABLES.get(name, ()))


def _keyed(vendor: str, model: str, params: Params, source: Source) -> Block:
    preset = "gemini" if vendor == "gemini" and "embedding" in model else _PRESETS.get(vendor)
    home = PRESETS[preset].origin if preset else None
    url = params("api_base").text() or _usual(source, vendor, "BASE") or _COMPATIBLE.get(vendor)
    if not (url or home):
        raise NoEquivalentError("it has no api_base; add one")
    is_hosted = PRESETS[preset].key_variable if preset else _COMPATIBLE[vendor]
    key = params("api_key").text() or _usual(source, vendor, "KEY")
    if not key and is_hosted:
        key = f"${{{vendor.upper()}_API_KEY}}"
    if key and params("api_base") and not params("api_key"):
        params("api_base").changes(f"with no api_key it is sent {key}, as LiteLLM would send it")
    if url and vendor == "openai" and not f"{url}/".startswith(f"{home}/"):
        preset = None
    # LiteLLM adds no /v1 to a bare host, as backstay would.
    if url and preset in (None, "vllm") and re.fullmatch(r"https?://[^/?]+/?", url):
        url = url.rstrip("/") + "/chat/completions"
    # LiteLLM asks nothing else of these, and an older server has nothing else.
    api = "chat" if preset in ("ollama", "vllm") else None
    return {"preset": preset, "api": api, "base_url": url, "api_key": key}


def _azure(model: str, params: Params, source: Source) -> tuple[Block, str]:
    url = params("api_base").text() or "${AZURE_API_BASE}"
    block: Block = {"preset": "azure", "base_url": url}
    name = re.sub("^(responses|o_series|gpt5_series)/", "", model)
    version = params("api_version").text() or source.variable("AZURE_API_VERSION")
    is_dated = version not in ("", "v1", "latest", "preview")
    if model.startswith("responses/"):
        block["api"] = "responses"
    if is_dated and ("api" in block or "*" in name or "codex" in name):
        params("api_version").lost("this model is reached by Azure's v1 API, which has no versions")
    elif is_dated:
        block["query"] = {"api-version": version}
        if "/openai/deployments/" not in url:
            root = url.rstrip("/").removesuffix("/openai")
            block["base_url"] = f"{root}/openai/deployments/{name}"

    if key := params("api_key").text():
        block["api_key"] = key
    elif params("azure_ad_token") and not params("azure_ad_token").text().startswith("oidc/"):
        block |= {"api_key": params("azure_ad_token").text(), "auth_header": "authorization"}
    elif params("azure_ad_token"):
        params("azure_ad_token").lost("Azure's default credentials sign in")
        block["auth"] = "entra"
    elif params("client_id") or source.library["enable_azure_ad_token_refresh"].flag():
        block["auth"] = "entra"
    else:
        block["api_key"] = _usual(source, "azure", "KEY") or "${AZURE_API_KEY}"
    return block, name


def _foundry(model: str, params: Params) -> Block:
    """Its URL tells which of several APIs it is, so that must be in sight."""
    url, version = params("api_base").text().rstrip("/"), params("api_version")
    key = params("api_key").text() or "${AZURE_AI_API_KEY}"
    if "claude" in model and (found := re.match(r"https://[^/]+\.services\.ai\.azure\.com", url)):
        return {"preset": "anthropic", "base_url": f"{found[0]}/anthropic", "api_key": key}
    if found := re.fullmatch(r"(https://[^/]+\.services\.ai\.azure\.com)(/models)?", url):
        block = {"base_url": f"{found[1]}/models", "auth_header": "api-key"}
    elif re.fullmatch(r"https://[^/]+\.(models|inference)\.ai\.azure\.com(/v1)?", url):
        block = {"base_url": f"{url}/chat/completions"}
    else:
        raise NoEquivalentError(
            "its api_base does not tell which of Foundry's APIs it is; write the resource's URL "
            "in full, or azure/MODEL, or for Claude anthropic/MODEL"
        )
    query = {"api-version": version.text()} if version else {}
    return {**block, "query": query, "api_key": key}


def _bedrock(model: str, params: Params, source: Source) -> tuple[Block, str]:
    model = re.sub("^(converse|invoke)/", "", model)
    if "embed" in model or ("/" in model and not model.startswith("arn:")):
        raise NoEquivalentError("of Bedrock's APIs, only Converse and Claude's are spoken")
    in_arn = model.split(":")[3] if re.match("arn:[^:]*:[^:]*:", model) else ""
    region = params("aws_region_name").text() or in_arn or source.variable("AWS_REGION_NAME")
    if not region:
        params("aws_region_name").changes("with none, AWS_REGION or the profile must name one")
    for name in _AWS_VARIABLES:
        if params(name) and params(name).text() != f"${{{name.upper()}}}":
            params(name).lost()
    block = {
        "preset": "bedrock",
        "region": region,
        "base_url": params("aws_bedrock_runtime_endpoint").text() or params("api_base").text(),
        "api_key": params("api_key").text(),
        "profile": params("aws_profile_name").text(),
        "role_arn": params("aws_role_name").text(),
    }
    return block, model


def _vertex(model: str, params: Params, source: Source) -> Block:
    if "embedding" in model or not re.match(r"gemini|claude|\*|\$\{", model):
        raise NoEquivalentError("of Vertex's models, only Gemini's and Claude's chat are served")
    project = params("vertex_project") or params("vertex_ai_project")
    region = params("vertex_location") or params("vertex_ai_location")
    credentials = params("vertex_credentials")
    file = credentials.text() or source.variable("VERTEXAI_CREDENTIALS")
    if file.startswith("{"):
        credentials.lost("save it as a file, and name that in the provider's `credentials_file`")
        file = ""
    elif is_variable(file):
        credentials.changes("the variable must hold a file's path, and not the JSON itself")
    elif file and not file.startswith("/"):
        credentials.changes("a relative path now starts at the config's folder")
    return {
        "preset": "vertex",
        "project": project.text() or source.variable("VERTEXAI_PROJECT"),
        "region": region.text() or "${VERTEXAI_LOCATION:-us-central1}",
        "base_url": params("api_base").text(),
        "credentials_file": file,
    }
