"""Checking AWS's Signature Version 4, as a service does."""

import hmac
import re
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import quote

from proxy.simulator.steps import Seen

_HEADER = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8})/([^/]+)/([^/]+)/aws4_request, ?"
    r"SignedHeaders=([a-z0-9_;-]+), ?Signature=([0-9a-f]{64})"
)


@dataclass(frozen=True, slots=True)
class Signature:
    key_id: str
    day: str
    region: str
    service: str
    headers: str
    digest: str

    @classmethod
    def of(cls, seen: Seen) -> "Signature | None":
        """None unless it is well formed and covers the headers that it must."""
        if not (match := _HEADER.fullmatch(seen.headers.get("Authorization", ""))):
            return None
        signature = cls(*match.groups())
        required = {"host", "x-amz-date"}
        if "x-amz-security-token" in seen.headers:
            required.add("x-amz-security-token")
        is_dated = seen.headers.get("x-amz-date", "").startswith(signature.day)
        return signature if is_dated and required <= set(signature.headers.split(";")) else None

    def mismatch(self, seen: Seen, secret: str) -> str | None:
        """AWS's complaint. It quotes the signed headers, and so any session token."""
        canonical = self._canonical(seen)
        scope = (self.day, self.region, self.service, "aws4_request")
        digest = sha256(canonical.encode(errors="surrogateescape")).hexdigest()
        text = "\n".join(("AWS4-HMAC-SHA256", seen.headers["x-amz-date"], "/".join(scope), digest))
        key = f"AWS4{secret}".encode()
        for step in (*scope, text):
            key = hmac.digest(key, step.encode(errors="surrogateescape"), "sha256")
        if key.hex() == self.digest:
            return None
        return (
            "The request signature we calculated does not match the signature you provided. "
            f"\n\nThe Canonical String for this request should have been\n'{canonical}'"
            f"\n\nThe String-to-Sign should have been\n'{text}'\n"
        )

    def _canonical(self, seen: Seen) -> str:
        query = sorted((quote(name, ""), quote(value, "")) for name, value in seen.query.items())
        headers = "".join(f"{name}:{_value(seen, name)}\n" for name in self.headers.split(";"))
        lines = (
            seen.method,
            quote(seen.raw_path),  # Encoded for the second time.
            "&".join(map("=".join, query)),
            headers,
            self.headers,
            sha256(seen.body).hexdigest(),
        )
        return "\n".join(lines)


def _value(seen: Seen, name: str) -> str:
    return ",".join(" ".join(it.split()) for key, it in seen.headers.items() if key.lower() == name)
