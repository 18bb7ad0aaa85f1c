"""The address that the proxy listens on."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[\w:.%]+)\]|(?P<host>[\w.-]+)):)?(?P<port>[0-9]{1,5})")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True, slots=True)
class Address:
    host: str = "127.0.0.1"
    port: int = 8787
    """0 asks the system for a free one."""

    @classmethod
    def parse(cls, value: object) -> "Address":
        """From `HOST:PORT`, `[IPV6]:PORT`, or a port alone, which is on loopback."""
        match = _ADDRESS.fullmatch(str(value).strip().lower())
        if not match:
            raise ValueError(
                'not an address; write HOST:PORT, as in 127.0.0.1:8787 or "[::1]:8787"'
            )
        if (port := int(match["port"])) > 65535:
            raise ValueError("the port is too high; use one up to 65535")
        return cls(match["v6"] or match["host"] or cls().host, port)

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


Listen = Annotated[
    Address, PlainValidator(Address.parse), WithJsonSchema({"type": ["string", "integer"]})
]
