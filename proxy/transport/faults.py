"""Failures of the connection itself, in words that hold no URL and so no credential."""

import errno
import os
import socket

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError

from proxy.core.failure import Failure, FailureKind, overloaded

_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class TransportError(OSError):
    """Stands for one of aiohttp's errors, whose text may quote the URL."""


class BrokenConnectionError(ConnectionError):
    """It ended before the reply did."""


class DamagedStreamError(OSError):
    """An OSError, since like a break it takes nothing from an answer that has finished."""


def underlying(error: OSError) -> BaseException:
    return (error.__cause__ or error) if isinstance(error, TransportError) else error


def describe(raised: OSError) -> Failure:
    """Raises instead if the fault is the proxy's own, since the target did nothing wrong."""
    error = underlying(raised)
    if _ran_out_of_memory(error):
        raise overloaded("backstay is out of memory.") from error
    if isinstance(error, OSError) and (number := _own_fault(error)):
        raise overloaded(f"backstay cannot open a connection: {os.strerror(number)}.") from error
    match error:
        case DamagedStreamError():
            return Failure(FailureKind.MALFORMED, str(error))
        case TimeoutError():
            return Failure(FailureKind.TIMEOUT, "no connection within timeouts.connect", 504)
        case aiohttp.ClientHttpProxyError():
            reason = f"the egress proxy answered {error.status}"
        case aiohttp.ClientResponseError() | HttpProcessingError():
            return Failure(FailureKind.MALFORMED, "the reply is not readable HTTP")
        case aiohttp.ClientConnectorCertificateError():
            problem = getattr(error.certificate_error, "verify_message", "not trusted")
            reason = f"its certificate was refused ({problem}); for a private CA, set ca_file"
        case aiohttp.ClientSSLError():
            reason = "the TLS handshake failed"
        case aiohttp.ClientConnectorError():
            peer = "the egress proxy " * isinstance(error, aiohttp.ClientProxyConnectionError)
            reason = f"cannot connect to {peer}{error.host}:{error.port} ({_cause(error.os_error)})"
        case _:
            reason = "the connection broke"
    return Failure(FailureKind.CONNECTION, reason)


def _ran_out_of_memory(error: BaseException | None) -> bool:
    """Whatever stops the parser is reported as a fault of the reply."""
    return error is not None and (
        isinstance(error, MemoryError) or _ran_out_of_memory(error.__cause__)
    )


def _own_fault(error: OSError) -> int | None:
    if error.errno in _OUT_OF_RESOURCES:
        return error.errno
    if isinstance(error, aiohttp.ClientConnectorError):
        # With no descriptor to spare, a name lookup fails as if the name were at fault.
        try:
            socket.socket().close()
        except OSError as probe:
            return probe.errno
    return None


def _cause(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    return os.strerror(error.errno).lower() if error.errno else "no address answered"
