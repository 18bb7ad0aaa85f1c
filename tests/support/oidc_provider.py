"""Django OAuth Toolkit, a real OpenID provider, set up with one client and a few people.

Run as: oidc_provider.py PORT SECRET. It keeps its database in the working folder.
"""

import sys
from pathlib import Path

import django
from django.conf import settings
from jwcrypto.jwk import JWK

PORT, SECRET = sys.argv[1:]
GROUPS = {"viewer": ["staff"], "approver": ["staff", "on-call"], "admin": ["staff", "platform"]}
GROUPS |= {"outsider": ["sales"], "groupless": [], "timeout": ["staff"], "in-userinfo": ["on-call"]}
# These are admins whose ID tokens are spoiled before the provider signs them.
SPOILED = {"iss": "https://other.example", "aud": "other", "nonce": "other", "exp": 1000}
GROUPS |= {f"wrong-{it}": ["platform"] for it in (*SPOILED, "signature", "aud-with-azp")}
FORM = """<form method=post>{% csrf_token %}{{ form }}
<input type=hidden name=next value="{{ next }}"><button>Log in</button></form>"""


def new_key():
    return JWK.generate(kty="RSA", size=2048).export_to_pem(True, None).decode()


settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    LOGIN_URL="/login",
    INSTALLED_APPS=[
        *(f"django.contrib.{it}" for it in ("auth", "contenttypes", "sessions")),
        "oauth2_provider",
    ],
    MIGRATION_MODULES=dict.fromkeys(("auth", "contenttypes", "sessions", "oauth2_provider")),
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "provider.db"}},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {"loaders": [("django.template.loaders.locmem.Loader", {"form": FORM})]},
        }
    ],
    LOGGING_CONFIG=None,
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": new_key(),
        "PKCE_REQUIRED": True,
        "SCOPES": {it: it for it in ("openid", "profile", "email", "groups")},
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
    },
)
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402
from oauth2_provider.settings import oauth2_settings  # noqa: E402


class Validator(OAuth2Validator):
    oidc_claim_scope = OAuth2Validator.oidc_claim_scope | {"groups": "groups"}

    def get_additional_claims(self, request):
        name = request.user.username
        return {"email": f"{name}@example.com", "preferred_username": name, "groups": GROUPS[name]}

    def get_id_token_dictionary(self, token, token_handler, request):
        claims, expiry = super().get_id_token_dictionary(token, token_handler, request)
        name = request.user.username
        if name == "in-userinfo":
            del claims["groups"]
        if name == "timeout":
            claims["email_verified"] = False
        if name == "wrong-aud-with-azp":
            claims |= {"aud": "other", "azp": "backstay"}
        return claims | {it: SPOILED[it] for it in SPOILED if name == f"wrong-{it}"}, expiry

    def finalize_id_token(self, id_token, token, token_handler, request):
        signed = super().finalize_id_token(id_token, token, token_handler, request)
        return signed[:-12] + "A" * 12 if request.user.username == "wrong-signature" else signed


def register(request):
    Application.objects.update(redirect_uris=request.GET["address"])
    return HttpResponse()


def rotate(_):
    oauth2_settings.OIDC_RSA_PRIVATE_KEY = new_key()
    return HttpResponse()


urlpatterns = [
    path("o/", include("oauth2_provider.urls")),
    path("login", LoginView.as_view(template_name="form")),
    path("register", register),
    path("rotate", rotate),
    path("favicon.ico", lambda _: HttpResponse()),
]

if not Path("provider.db").exists():
    call_command("migrate", run_syncdb=True, verbosity=0)
    for each in GROUPS:
        User.objects.create_user(each, password="password")
    Application.objects.create(
        client_id="backstay",
        client_secret=SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        skip_authorization=True,
    )
run("127.0.0.1", int(PORT), get_wsgi_application(), threading=True)
