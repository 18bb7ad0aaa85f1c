"""How each cloud and gateway spells a vendor's model. None where it has no such model."""

import re

_CLAUDE = re.compile(r"(claude-(?:[a-z]+-\d(?:-\d\d?)?|\d(?:-\d)?-[a-z]+))(?:-(\d{8})|-latest)?")
_DATES = {
    "claude-3-haiku": "20240307",
    "claude-3-opus": "20240229",
    "claude-3-5-haiku": "20241022",
    "claude-3-5-sonnet": "20241022",
    "claude-3-7-sonnet": "20250219",
    "claude-sonnet-4": "20250514",
    "claude-opus-4": "20250514",
    "claude-opus-4-1": "20250805",
    "claude-sonnet-4-5": "20250929",
    "claude-haiku-4-5": "20251001",
    "claude-opus-4-5": "20251101",
}
"""Later models have no date in their names."""
_SECOND_VERSION = ("claude-3-5-sonnet", "20241022")

_BEDROCK_ID = re.compile(
    r"(?:[a-z-]{2,6}\.)?(?:ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral"
    r"|moonshot(?:ai)?|nvidia|openai|qwen|writer|xai|zai)\..+"
)
# By how a region's name begins. `global` is never chosen unasked, since data would go anywhere.
_GEOGRAPHIES = {"us-gov-": "us-gov.", "us-": "us.", "eu-": "eu.", "ap-": "apac."}
_SINCE_CLAUDE_4_5 = {
    **dict.fromkeys(("ap-northeast-1", "ap-northeast-3"), "jp."),
    **dict.fromkeys(("ap-southeast-2", "ap-southeast-4"), "au."),
}
_ON_OPENROUTER = {
    r"(chat)?gpt-|o\d": "openai",
    r"gemini-|gemma-": "google",
    r"deepseek-": "deepseek",
    r"grok-": "x-ai",
}


def is_claude(name: str) -> bool:
    return "claude" in name.lower()


def on_bedrock(name: str, region: str) -> str | None:
    if not (claude := _claude(name)):
        return name if _BEDROCK_ID.fullmatch(name) else None
    model, date = claude
    prefix = next((it for start, it in _GEOGRAPHIES.items() if region.startswith(start)), "")
    if not date or date >= _DATES["claude-sonnet-4-5"]:
        prefix = _SINCE_CLAUDE_4_5.get(region, prefix)
    if date:
        return f"{prefix}anthropic.{model}-{date}-v{2 if claude == _SECOND_VERSION else 1}:0"
    return f"{prefix}anthropic.{model}{'-v1' * (model == 'claude-opus-4-6')}"


def on_vertex(name: str, region: str) -> str | None:
    if not (claude := _claude(name)):
        name = name.removeprefix("models/")
        return name if re.match(r"gemini-|claude-.+@", name) else None
    model, date = claude
    return f"{model}{'-v2' * (claude == _SECOND_VERSION)}@{date}" if date else model


def on_google(name: str, region: str) -> str:
    return name.removeprefix("models/")


def on_openrouter(name: str, region: str) -> str:
    """It has too many models to list, so any other name is its own to judge."""
    if claude := _claude(name):
        return "anthropic/" + re.sub(r"(?<=\d)-(?=\d)", ".", claude[0])
    vendor = next((it for start, it in _ON_OPENROUTER.items() if re.match(start, name)), None)
    return f"{vendor}/{name}" if vendor and "/" not in name else name


def _claude(name: str) -> tuple[str, str] | None:
    """The model, and its date if it has one."""
    if not (found := _CLAUDE.fullmatch(name)):
        return None
    model = found[1].removesuffix("-0")
    return model, found[2] or _DATES.get(model, "")
