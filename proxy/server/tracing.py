"""Tells the recorder of traces who is calling. With traces off, it is not in a request's way."""

from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config import Config

if TYPE_CHECKING:
    from proxy.telemetry.traces.recorder import Recorder


def traced(handler: Handler, recorder: "Recorder", config: Config) -> Handler:
    async def trace(http: web.Request) -> web.StreamResponse:
        with recorder.recording(http.headers, config):
            return await handler(http)

    return trace
