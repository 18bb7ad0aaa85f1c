import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.core.secrets import REDACTED, mask

BODY = "Zq7" + "x4Rk9" * 6
PREFIXES = """
    sk- sk-proj- sk-ant-api03- sk-or-v1- sk_live_ AIza ya29. AKIA ABSK gsk_ xai- csk- fw_ pplx-
    nvapi- hf_ r8_ ghp_ github_pat_ glpat- xoxb- npm_ pypi- SG.a1b2c3d4e5. eyJhbGciOiJ9. whsec_ bk-
"""


@pytest.mark.parametrize("prefix", PREFIXES.split())
def test_a_vendors_key_is_masked_wherever_it_stands_and_wherever_it_is_cut(prefix):
    for around in ("Use {} here.", '"{}"', "KEY={}", "a\\n{}", "キーは{}です", "`{}`", "_{}"):
        assert mask(around.format(prefix + BODY)) == around.format(REDACTED)
    assert all(mask(prefix + BODY[:length]) == REDACTED for length in range(8, len(BODY)))


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:{}@db.example/main",
        "redis://:{}@localhost",
        "https://user:{}",
        "Authorization: Bearer {} and so on",
        "authorization: Basic {}",
        "export AWS_SECRET_ACCESS_KEY={}",
        'MISTRAL_API_KEY="{}"',
        '{{"client_secret": "{}", "a": 1}}',
        '{{\\"apiKey\\":\\"{}\\"}}',
        "x-api-key: {}",
        "**API key:** `{}`",
        "Your token is {}.",
        "Use this key:\n\n```\n{}\n```",
        "AZURE_OPENAI_KEY={}",
        "run --api-key {} --fast",
        "https://x.example/a?key={}&b=2",
        "DB_PASSWORD={}",
        "AccountKey={};Endpoint=x",
        "https://x.example/a?sv=1&sig={}&b=2",
        "-----BEGIN PRIVATE KEY-----{}-----END PRIVATE KEY----- after",
        "-----BEGIN OPENSSH PRIVATE KEY-----{}",
        "-----BEGIN PGP PRIVATE KEY BLOCK-----{}",
    ],
)
def test_a_secret_is_known_by_what_stands_around_it(text):
    assert mask(text.format(BODY)) == text.format(REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "Use sk-learn-contrib and hf_hub_download for the task-force-2024-report.",
        "npm_config_registry, risk_assessment_2024, ASIAN markets",
        "token = os.environ['TOKEN']; api_key=$OPENAI_API_KEY; password: <yours>",
        "max_tokens: 12800000 is too many. The bearer authentication failed.",
        "See http://localhost:8080/a@b, git@host:repo and http://localhost:8080",
        "Unknown key: 'max_completion_tokens'. The key is internationalisation-ready.",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_given_secret_is_masked_whole_in_a_url_or_cut_short():
    secret = "plain/words/and/more"
    for form in (secret, "plain%2Fwords%2Fand%2Fmore", secret[:12]):
        assert mask(f"It is {form}", [secret]) == f"It is {REDACTED}"


@given(st.text())
def test_a_key_is_found_after_any_text(text):
    assert BODY not in mask(f"{text} sk-{BODY}")


@pytest.mark.parametrize(
    "piece",
    [
        "sk-",
        "sk-a.",
        "://a:",
        "-----BEGIN PRIVATE KEY-----",
        "token=",
        "token=a(",
        "password",
        "key=",
        "a*",
    ],
)
def test_no_text_makes_it_backtrack(piece):
    """In quadratic time, this would not end."""
    assert mask(piece * (1_000_000 // len(piece)) + " the end.", ["a" * 40])
