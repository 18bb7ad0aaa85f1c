import json
import math

import pytest

from proxy.formats import errors
from proxy.routing.failures import classify


def nested(message="no", **fields):
    return {"error": {"message": message, **fields}}


def anthropic(kind, message="no", code=None):
    return {"type": "error", **nested(message, type=kind, details={"error_code": code})}


def gemini(status, message, *details):
    return [nested(message, code=429, status=status, details=list(details))]


def judge(status, body, *, configured_model=False, forward_auth=False):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    error = errors.from_http(status, data) if status else errors.inside(body)
    return classify(error, configured_model=configured_model, forward_auth=forward_auth)


QUOTA_WORDS = "You exceeded your current quota"
ERRORS = {
    "server": [
        (500, b"<html>Bad gateway</html>"),
        (502, b""),
        (408, nested()),
        (529, anthropic("overloaded_error")),
        (503, nested(type="service_unavailable_error", code="server_is_overloaded")),
        (498, nested(code="capacity_exceeded")),
        (429, {"object": "error", "message": "Service tier capacity exceeded", "code": "3505"}),
        (400, nested(code="tool_use_failed", type="invalid_request_error")),
        (503, {"error": "server busy"}),
        (None, anthropic("overloaded_error")),
        (None, nested("something broke")),
        (503, nested(code="model_not_found")),
        (None, nested("No endpoints found")),
    ],
    "rate_limited": [
        (429, nested(code="rate_limit_exceeded")),
        (429, nested(code="429", type=None)),
        (429, anthropic("rate_limit_error")),
        (
            429,
            gemini("RESOURCE_EXHAUSTED", QUOTA_WORDS, {"violations": [{"quotaId": "PerMinute"}]}),
        ),
        (413, nested("Request too large for m (TPM): Limit 6000", code="rate_limit_exceeded")),
        (None, nested(code=429)),
        (None, anthropic("rate_limit_error")),
    ],
    "account": [
        (401, nested(code="invalid_api_key")),
        (403, anthropic("permission_error")),
        (402, nested("Insufficient Balance")),
        (429, nested(QUOTA_WORDS, type="insufficient_quota", code=None)),
        (429, nested(code="project_spend_limit_exceeded")),
        (429, anthropic("rate_limit_error", code="enforced_spend_limit_reached")),
        (400, anthropic("invalid_request_error", "Your credit balance is too low to go on")),
        (400, gemini("INVALID_ARGUMENT", "no", {"reason": "API_KEY_INVALID"})),
        (429, gemini("RESOURCE_EXHAUSTED", "no", {"violations": [{"quotaId": "RequestsPerDay"}]})),
        (429, gemini("RESOURCE_EXHAUSTED", "Quota exceeded, limit: 0, model: m")),
        (None, {"type": "error", "code": "insufficient_quota", "message": "no"}),
    ],
    "context": [
        (400, nested(code="context_length_exceeded")),
        (400, anthropic("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum")),
        (400, gemini("INVALID_ARGUMENT", "The input token count (9) exceeds the maximum")),
        (400, {"object": "error", "message": "too large for model with 8 maximum context length"}),
        (400, nested("longer than the maximum model length of 8", type="BadRequestError")),
        (400, nested(code=400, type="exceed_context_size_error")),
        (None, nested("the request exceeds the available context size", code=400)),
    ],
    "filtered": [
        (400, nested(code="content_filter", innererror={"code": "ResponsibleAIPolicyViolation"})),
        (400, nested("Content Exists Risk", code="invalid_request_error")),
        (403, nested("m requires moderation. Your input was flagged", code=403)),
        (403, nested(code=403, metadata={"error_type": "content_policy_violation"})),
        (None, nested(code="invalid_prompt")),
    ],
    "request": [
        (400, nested("Unsupported parameter", code="unsupported_parameter")),
        (422, {"object": "error", "message": {"detail": [{"type": "extra_forbidden"}]}}),
        (422, {"message": {"detail": [{"input": "Insufficient balance?"}]}}),
        (413, anthropic("request_too_large")),
        (404, nested(code="model_not_found")),
        (None, anthropic("invalid_request_error")),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "body"), [(kind, *case) for kind, cases in ERRORS.items() for case in cases]
)
def test_each_providers_error_gets_its_kind(kind, status, body):
    failure = judge(status, body)
    assert failure.kind == kind
    assert failure.message


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, nested(code="model_not_found")),
        (404, nested(code="DeploymentNotFound")),
        (404, anthropic("not_found_error", "model: m")),
        (404, nested("No endpoints found for m", code=404)),
        (400, nested("m is not a valid model ID", code=400)),
        (400, nested("Model Not Exist")),
        (404, nested('model "m" not found; put the file in place')),
        (400, {"object": "error", "message": "no", "type": "invalid_model", "code": "1500"}),
    ],
)
def test_an_unknown_model_is_the_fault_of_whoever_named_it(status, body):
    assert judge(status, body, configured_model=True).kind == "account"
    assert judge(status, body, configured_model=False).kind == "request"


def test_a_missing_item_is_the_requests_fault_whoever_named_the_model():
    body = nested("Item with id 'rs_1' not found.")
    assert judge(404, body, configured_model=True).kind == "request"


@pytest.mark.parametrize(
    ("body", "wait"),
    [
        (gemini("RESOURCE_EXHAUSTED", "no", {"retryDelay": "9s"}), 9),
        (nested("Please retry after 86400 seconds."), 86400),
        (nested("Request too large for m on tokens per min (TPM)"), math.inf),
    ],
)
def test_a_wait_is_read_from_the_body(body, wait):
    assert judge(429, body).wait == wait


def test_a_refused_key_is_a_502_unless_it_is_the_callers():
    operators, callers = judge(401, nested()), judge(401, nested(), forward_auth=True)
    assert (operators.status, operators.callers_key, operators.body) == (502, False, b"")
    assert (callers.status, callers.callers_key) == (401, True)
