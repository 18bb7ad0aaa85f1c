"""Reads a request into its record."""

import time
from email import message_from_bytes, policy

from aiohttp import web

from proxy.simulator.steps import Seen
from proxy.simulator.wire import Json, decode


async def read(request: web.Request) -> Seen:
    host, port, *_ = request.get_extra_info("peername") or ("", 0)
    body = await request.read()
    is_form = request.content_type == "multipart/form-data"
    return Seen(
        method=request.method,
        path=request.path,
        raw_path=request.raw_path.partition("?")[0],
        query=dict(request.query),
        headers=request.headers,
        body=body,
        json=_text_fields(request.headers["Content-Type"], body) if is_form else decode(body),
        peer=(host, port),
        started_at=time.monotonic(),
    )


def _text_fields(content_type: str, body: bytes) -> Json | None:
    """None if the form is malformed. A name that ends in `[]` has a list."""
    head = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    form = message_from_bytes(head + body, policy=policy.HTTP)
    if form.defects:
        return None
    fields: Json = {}
    for part in form.iter_parts():
        name = str(part.get_param("name", header="Content-Disposition"))
        if part.get_filename() is None and isinstance(raw := part.get_payload(decode=True), bytes):
            text = raw.decode(errors="replace")
            fields[name] = [*fields.get(name, ()), text] if name.endswith("[]") else text
    return fields
