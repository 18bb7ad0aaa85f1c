"""HTTP to providers and from clients: the only home of aiohttp's client and its private names.

A release of aiohttp may change a private name without notice. An override would then never be
called, and nothing would fail, so the names are checked before anything here can be used.
"""

import aiohttp
from aiohttp import client_proto, web

PRIVATE_NAMES: dict[type, dict[str, str]] = {
    aiohttp.TCPConnector: {"_create_connection": "req traces timeout"},
    client_proto.ResponseHandler: {"_tail": ""},
    web.RequestHandler: {
        "_keepalive_timeout": "",
        "_loop": "",
        "_next_keepalive_close_time": "",
        "_request_count": "",
        "_waiter": "",
        "pause_reading": "",
        "resume_reading": "resume_parser",
    },
    web.StreamResponse: {"_send_headers_immediately": ""},
}
"""What is used or overridden of each class. A method's name is given with its parameters."""


def has_member(cls: type, name: str) -> bool:
    """Whether the class or its instances have it. Some cannot be made without an event loop."""
    constructors = (getattr(vars(it).get("__init__"), "__code__", None) for it in cls.__mro__)
    return hasattr(cls, name) or any(code and name in code.co_names for code in constructors)


def _check_private_names() -> None:
    for cls, members in PRIVATE_NAMES.items():
        for name, expected in members.items():
            code = getattr(getattr(cls, name, None), "__code__", None)
            parameters = " ".join(code.co_varnames[1 : code.co_argcount]) if code else ""
            if not has_member(cls, name) or parameters != expected:
                raise ImportError(
                    f"aiohttp {aiohttp.__version__} has changed {cls.__name__}.{name}, which "
                    "backstay relies on. Install an earlier aiohttp, or a later backstay."
                )


_check_private_names()
