"""Signing in: the three clouds' token services, and checking the credentials on a request."""

import re
import secrets
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from html import escape
from urllib.parse import parse_qsl

from proxy.simulator.sigv4 import Signature
from proxy.simulator.steps import Seen, Status
from proxy.simulator.wire import Json

_TOKEN = re.compile(r"/token|/[^/]+/oauth2/v2\.0/token")
_DISCOVERY = re.compile(r"(/[^/]+)(?:/v2\.0)?/\.well-known/openid-configuration")
_GRANTS = {
    "urn:ietf:params:oauth:grant-type:jwt-bearer": {"assertion"},
    "refresh_token": {"refresh_token", "client_id", "client_secret"},
    "client_credentials": {"client_id", "client_secret", "scope"},
}
_MODEL_SERVICES = ("bedrock", "bedrock-mantle", "aws-external-anthropic")


class Identity:
    """Anyone may sign in, but to STS only with one of `aws_keys`, if there are any."""

    def __init__(self) -> None:
        self.aws_keys: dict[str, str] = {}
        """Secrets by access key id. With any, a request needs a signature by one or by STS's."""
        self.aws_region = "us-east-1"
        self.checks_tokens = False
        """Whether a request needs a bearer token that was issued here."""
        self.token_lifetime = 3600
        """The seconds that a token or STS's keys are said to last. Only `revoke` ends them."""
        self._sessions: dict[str, tuple[str, str]] = {}
        """STS's secrets and session tokens, by access key id."""
        self._valid: set[str] = set()

    def revoke(self) -> None:
        """Ends every token, and all of STS's keys, issued so far."""
        self._valid.clear()

    def _discover(self, seen: Seen, origin: str) -> Status | None:
        """Entra's description of a tenant, if that is what the request is for."""
        if not (match := _DISCOVERY.fullmatch(seen.path)):
            return None
        tenant = origin + match[1]
        places = {
            "issuer": f"{tenant}/v2.0",
            "authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize",
            "token_endpoint": f"{tenant}/oauth2/v2.0/token",
        }
        return Status(200, places)

    def _sign_in(self, seen: Seen) -> Status | None:
        """The reply, if the request is for a token or for keys."""
        if seen.method != "POST" or not (seen.path == "/" or _TOKEN.fullmatch(seen.path)):
            return None
        seen.json = form = dict(parse_qsl(seen.body.decode(errors="replace")))
        if seen.path == "/":
            return self._assume_role(seen) if form.get("Action") == "AssumeRole" else None
        needed = _GRANTS.get(form.get("grant_type", ""))
        if not needed or not needed <= form.keys():
            return Status(400, {"error": "invalid_grant", "error_description": "Bad Request"})
        token = {"access_token": self._issue(), "expires_in": self.token_lifetime}
        return Status(200, token | {"token_type": "Bearer"})

    def _denial(self, seen: Seen) -> Status | None:
        """The reply, if the request's credentials will not do."""
        scheme, _, token = seen.headers.get("Authorization", "").partition(" ")
        if self.aws_keys and not (self.checks_tokens and scheme == "Bearer"):
            services = _MODEL_SERVICES[:1] if "/model/" in seen.path else _MODEL_SERVICES
            if fault := self._signing_fault(seen, services):
                return Status(403, {"message": fault[1]}, {"x-amzn-errortype": fault[0]})
        elif self.checks_tokens and not (scheme == "Bearer" and token in self._valid):
            return Status(401)
        return None

    def _issue(self) -> str:
        self._valid.add(token := f"token-{secrets.token_hex(16)}")
        return token

    def _assume_role(self, seen: Seen) -> Status:
        if self.aws_keys and (fault := self._signing_fault(seen, ["sts"])):
            error = {"Type": "Sender", "Code": fault[0], "Message": fault[1]}
            return _xml(403, {"ErrorResponse": {"Error": error}})
        key_id = f"ASIA{secrets.token_hex(8).upper()}"
        secret, token = self._sessions[key_id] = secrets.token_hex(20), self._issue()
        expiry = datetime.now(UTC) + timedelta(seconds=self.token_lifetime)
        keys = {"AccessKeyId": key_id, "SecretAccessKey": secret, "SessionToken": token}
        result = {"Credentials": keys | {"Expiration": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}}
        return _xml(200, {"AssumeRoleResponse": {"AssumeRoleResult": result}})

    def _signing_fault(self, seen: Seen, services: Collection[str]) -> tuple[str, str] | None:
        """The name of AWS's error, and its message."""
        if not (signature := Signature.of(seen)):
            return "IncompleteSignatureException", "The request has no complete signature."
        given = seen.headers.get("x-amz-security-token")
        secret, token = self._sessions.get(signature.key_id, (None, None))
        secret = secret or self.aws_keys.get(signature.key_id)
        if secret is None or token not in (None, given):
            return (
                "UnrecognizedClientException",
                "The security token included in the request is invalid.",
            )
        if token and token not in self._valid:
            return "ExpiredTokenException", "The security token included in the request is expired"
        if signature.service not in services:
            complaint: str | None = "Credential should be scoped to the correct service."
        elif signature.region != self.aws_region and signature.service != "sts":
            complaint = f"Credential should be scoped to a valid region: '{self.aws_region}'."
        else:
            complaint = signature.mismatch(seen, secret)
        return ("InvalidSignatureException", complaint) if complaint else None


def _xml(status: int, tree: Json) -> Status:
    def text(node: Json | str) -> str:
        if isinstance(node, str):
            return escape(node)
        return "".join(f"<{name}>{text(child)}</{name}>" for name, child in node.items())

    return Status(status, text(tree).encode(errors="replace"), {"Content-Type": "text/xml"})
