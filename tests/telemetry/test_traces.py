"""Traces from the real process, at a local OTLP receiver."""

import asyncio
import subprocess
import sys

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT, MESSAGES
from tests.support.rig import FROM_A, KEY_A

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SAMPLED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
ERROR = 2


class Receiver:
    def __init__(self):
        self.env, self.spans, self.services, self.bytes = {}, [], set(), b""
        self.answering = asyncio.Event()
        self._changed = asyncio.Condition()

    async def receive(self, request):
        self.bytes += (body := await request.read())
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.services.add(attributes(batch.resource)["service.name"])
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        async with self._changed:
            self._changed.notify_all()
        await self.answering.wait()
        return web.Response()

    async def first(self, count):
        """In the order in which they began."""
        async with self._changed, asyncio.timeout(20):
            await self._changed.wait_for(lambda: len(self.spans) >= count)
        return sorted(self.spans, key=lambda span: span.start_time_unix_nano)


def attributes(holder):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in holder.attributes}


@pytest.fixture
async def receiver(aiohttp_server):
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/v1/traces", receiver.receive)
    url = str((await aiohttp_server(app)).make_url(""))
    receiver.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    receiver.answering.set()
    yield receiver
    receiver.answering.set()


async def test_a_rescue_has_both_attempts_under_the_callers_span(launch, receiver, a):
    proxy = await launch(env=receiver.env, target_b={"model": "spare"})
    a.script(Status(503, {"error": {"message": "cannot answer private words"}}))
    await proxy.text(
        MESSAGES, "private words", headers={"traceparent": f"00-{'1' * 32}-{CALLER}-00"}
    )
    a.script(Status(503, {"error": {"message": "cannot answer private words"}}))
    await proxy.text(MESSAGES, "private words", headers=SAMPLED)

    request, failed, rescuer = spans = await receiver.first(3)
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    assert (request.name, request.parent_span_id.hex()) == ("POST /v1/messages", CALLER)
    assert failed.parent_span_id == rescuer.parent_span_id == request.span_id
    assert [span.status.code for span in spans] == [0, ERROR, 0]
    assert attributes(request)["backstay.routing"] == "rescued"
    assert attributes(failed)["error.type"] == "server"
    assert (rescuer.name, receiver.services) == ("chat spare", {"backstay"})
    assert attributes(rescuer).items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "b"),
        ("gen_ai.conversation.id", "s"),
        ("gen_ai.request.model", "spare"),
        ("gen_ai.usage.input_tokens", 10),
        ("server.address", "127.0.0.1"),
    }
    for secret in ("private words", "This answer", KEY_A):
        assert secret.encode() not in receiver.bytes


@pytest.mark.parametrize(
    ("code", "kept"), [("server_error", "server_error"), ("cannot say private words", "failed")]
)
async def test_a_providers_code_is_kept_only_if_it_is_a_name(launch, receiver, a, b, code, kept):
    proxy = await launch(env=receiver.env)
    for provider in (a, b):
        provider.script(Status(500, {"error": {"message": "no", "code": code}}), repeat=True)
    await proxy.text(CHAT)
    request, *_ = await receiver.first(3)
    assert attributes(request)["error.type"] == kept


async def test_an_approvals_wait_is_a_span_however_it_ends(launch, receiver, a):
    env = {**receiver.env, "OTEL_SERVICE_NAME": "edge"}
    proxy = await launch(env=env, approvals={"presets": ["shell"]})
    answer = Answer(calls=[Call("bash", {"command": "rm -rf private"})])
    a.script(Reply(answer, pace=0.005), repeat=True)  # So that a read callback meets the call.
    async with proxy.post(CHAT, headers={"traceparent": "not one"}) as response:
        await proxy.decide(await proxy.held(), "once")
        await response.read()
    async with proxy.post(CHAT):
        await proxy.held(2)

    spans = await receiver.first(6)
    requests = [span for span in spans if not span.parent_span_id]
    waits = [span for span in spans if span.name == "approval"]
    assert [wait.parent_span_id for wait in waits] == [request.span_id for request in requests]
    deciders = [attributes(wait)["backstay.approval.decided_by"] for wait in waits]
    assert deciders == ["admin", "withdrawn"]
    assert (receiver.services, b"private" in receiver.bytes) == ({"edge"}, False)


async def test_a_receiver_that_never_answers_holds_up_no_request_and_no_exit(launch, receiver):
    receiver.answering.clear()
    proxy = await launch(env={**receiver.env, "OTEL_EXPORTER_OTLP_TIMEOUT": "3600"})
    await proxy.text(CHAT)
    await receiver.first(1)
    assert [(await proxy.ask(CHAT)).text for _ in range(5)] == [FROM_A] * 5
    proxy.process.child.terminate()
    assert await proxy.process.child.wait() == 0


async def test_a_protocol_that_is_not_installed_only_warns(start, receiver, monkeypatch):
    for name, value in {**receiver.env, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}.items():
        monkeypatch.setenv(name, value)
    proxy = await start()
    assert "otlp_proto_grpc" in proxy.lines("traces.unavailable")[0]["message"]
    assert (await proxy.ask(CHAT)).text == FROM_A


async def test_while_traces_are_off_the_sdk_is_not_even_imported(receiver):
    program = """
import os, sys, time
from proxy.app import recorder_from_environment as recorder
off = [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}]
for os.environ in [{}, *({**os.environ, **each} for each in off)]:
    print(recorder(time.time), "opentelemetry" in sys.modules)
"""
    command = [sys.executable, "-c", program]
    output = await asyncio.to_thread(subprocess.check_output, command, env=receiver.env, text=True)
    assert output == "None False\n" * 3
