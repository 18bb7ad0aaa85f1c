"""Taking secrets out of text that is stored or shown."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from urllib.parse import quote

from yarl import URL

REDACTED = "[redacted]"

# How each issuer's keys and tokens begin.
_PREFIXES = {
    "OpenAI, Anthropic, OpenRouter, DeepSeek, Moonshot, Alibaba": r"sk-",
    "Stripe, ElevenLabs": r"[sr]k_",
    "Google": r"AIza|ya29\.|GOCSPX-|1//0",
    "AWS": r"AKIA|ASIA(?![-_])|ABSK|bedrock-api-key-",
    "Groq": r"gsk_",
    "xAI": r"xai-",
    "Cerebras": r"csk-",
    "Fireworks": r"fw_",
    "Together": r"tgp_v1_",
    "Perplexity": r"pplx-",
    "NVIDIA": r"nvapi-",
    "Hugging Face": r"hf_",
    "Replicate": r"r8_",
    "Databricks": r"dapi",
    "LangSmith": r"lsv2_",
    "Tavily": r"tvly-",
    "GitHub": r"gh[pousr]_|github_pat_",
    "GitLab": r"gl(?:pat|dt|rt|oas)-",
    "Slack": r"xox[abeprs]-|xapp-|hooks\.slack\.com/services/",
    "npm, PyPI, Docker": r"npm_|pypi-|dckr_pat_",
    "DigitalOcean": r"do[opr]_v1_",
    "SendGrid": r"SG\.",
    "Vault": r"hv[sb]\.",
    "age": r"AGE-SECRET-KEY-",
    "JSON Web Tokens": r"eyJ",
    "Standard Webhooks": r"whsec_",
    "backstay keygen": r"bk-",
}

# Each pattern fails within a bounded number of characters or not at all, so time is linear.
# A text may stop in the middle of a secret, so none needs to see one end.
_IS = r"""\\?["']?[ \t]{0,8}(?::|=>?)[ \t]{0,8}\\?["']?"""
_VALUE = r"""(?![$<{\[=])[^\s"'`\\]"""
_CERTAIN = (
    r"(?s)-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(.+?)(?:-----END |\Z)",
    r"://[^\s:/@]{0,128}+:([^\s/]{1,256})@",
    r"://[^\s:/@]{0,128}+:(?!\d{1,5}\W?\Z)([^\s/@]{1,256}+)\Z",
    rf"(?i)pass(?:word|wd|phrase){_IS}((?:{_VALUE})[^\s\"'`]{{3,}})",
)
_UNLESS_WORDS = (
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))((?:{'|'.join(_PREFIXES.values())})"
    r"[\w+/=-]{8,}+(?:\.[\w+/=-]++)*+)",
    r"(?i)(?:bearer|authorization: basic) ([\w.+/=~-]{12,})",
    r"(?i)(?=[ampst])(?:(?:api|access|account|private|secret|master)[_-]?key|secret|token|\bsig)"
    rf"(?:nature)?{_IS}({_VALUE}[^\s\"'`\\,;&]{{7,}})",
    # In prose, Markdown and command lines a looser name will do, before what looks random.
    r"(?=[kKtTsSpP])(?i:key|token|secret|password)(?: is)?[\s*`\"'\\:=]{1,12}+"
    r"((?=[A-Za-z_+/-]{0,40}+\d)[\w+/=-]{20,}+)",
)
# As in hf_hub_download, or token = os.environ[name].
_WORDS = re.compile(r"[a-z]{1,14}(?:[_.-][a-z]{1,14})*+(?:[(\[].*|[.)]?)")
_PATTERNS = [(re.compile(each, re.ASCII), each in _CERTAIN) for each in (*_CERTAIN, *_UNLESS_WORDS)]

_SECRET_NAME = re.compile(
    r"auth|(?<!idempotency-)key|token|secret|password|credential|^sig|^code$", re.IGNORECASE
)
# Providers echo a refused key with its middle starred out, which still gives some of it away.
_STARRED_KEY = re.compile(r"(?<![\w-])[\w-]{2,64}\*{4,}[\w-]+")
# As ingresses make them, for every request. No pattern above can match one.
_HEX_ID = re.compile(r"[0-9a-f-]+")
_SHORTEST_SECRET = 4
_SHORTEST_BEGINNING = 8
_SHORTEST_PART = 12


def mask(text: str, secrets: Collection[str] = ()) -> str:
    """Without these secrets, and without anything that has the form of one."""
    text = _without_cut_secret(redact(text, secrets), secrets)
    for pattern, certain in _PATTERNS:
        text = pattern.sub(_hidden if certain else _hidden_unless_words, text)
    return text


# Tags and the names of headers come again with each request.
_mask_again = lru_cache(256)(mask)
_is_secret_name = lru_cache(256)(_SECRET_NAME.search)


def mask_label(text: str, secrets: Iterable[str]) -> str:
    """For a caller's id or tag. A short key, such as `ollama`, is a word that it may well use."""
    if held := [it for it in secrets if it in text and len(it) >= _SHORTEST_PART]:
        return mask(redact(text, held))
    return text if _HEX_ID.fullmatch(text) else _mask_again(text)


def mask_tags(tags: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    """A value is read with its name, which may show that it is a key."""
    masked = {}
    for name, value in tags.items():
        shown = mask_label(name, secrets)
        masked[shown] = mask_label(f"{shown}={value}", secrets).partition("=")[2] or REDACTED
    return masked


def redact(text: str, secrets: Iterable[str]) -> str:
    """Without these secrets. It leaves JSON valid."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and secret.isprintable():
            # As it is, as JSON may write it, and as a URL would carry it.
            in_url = URL().with_query(k=secret).raw_query_string.removeprefix("k=")
            for form in {secret, secret.replace("/", "\\/"), in_url, quote(secret, "")}:
                text = text.replace(form, REDACTED)
    return _STARRED_KEY.sub(REDACTED, text) if "****" in text else text


def secrets_in(*fields: Mapping[str, str]) -> list[str]:
    """The values of the headers or query parameters that are named like credentials."""
    values = (value for each in fields for name, value in each.items() if _is_secret_name(name))
    return [value.rpartition(" ")[2] for value in values]


def variables_holding(secrets: Collection[str], variables: Mapping[str, str]) -> list[str]:
    """The names of the environment variables that hold one of these secrets, or a part of one."""

    def holds(name: str, value: str, secret: str) -> bool:
        if len(secret) < _SHORTEST_BEGINNING:
            return bool(secret) and value == secret and bool(_SECRET_NAME.search(name))
        if value.startswith("/") and not _SECRET_NAME.search(name):  # A topic may name a folder.
            return False
        return secret in value or (len(value) >= _SHORTEST_PART and value in secret)

    held = variables.items()
    return [name for name, it in held if any(holds(name, it.strip(), each) for each in secrets)]


def _without_cut_secret(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) > _SHORTEST_BEGINNING:
            at = text.find(secret[:_SHORTEST_BEGINNING], -len(secret))
            if at >= 0 and secret.startswith(text[at:]):
                return text[:at] + REDACTED
    return text


def _hidden(found: re.Match[str]) -> str:
    (start, end), text = found.span(1), found.string
    return text[found.start() : start] + REDACTED + text[end : found.end()]


def _hidden_unless_words(found: re.Match[str]) -> str:
    return found[0] if _WORDS.fullmatch(found[1]) else _hidden(found)
