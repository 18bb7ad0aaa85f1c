"""Each vendor's way of telling a failure, in our own words around the part that tells it."""

import json

import pytest

from proxy.simulator import Raw, Status
from tests.routing.test_failures import anthropic, gemini, judge, nested
from tests.support.formats import CHAT, RESPONSES, event
from tests.support.rig import FROM_B, results


def relayed(raw, **metadata):
    return nested("Provider returned error", code=400, metadata={"raw": raw, **metadata})


def refused(message, **fields):
    return 400, nested(message, type="invalid_request_error", **fields)


ERRORS = {
    "account": [
        (400, anthropic("invalid_request_error", "You're out of extra usage. Add more.")),
        (400, anthropic("invalid_request_error", code="cmek_key_disabled")),
        (400, gemini("FAILED_PRECONDITION", "User location is not supported for the API use.")),
        (400, gemini("INVALID_ARGUMENT", "API key expired. Renew it.")),
        (429, gemini("RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")),
        (429, nested(type="usage_limit_reached", resets_in_seconds=900)),
        (None, nested(code="usage_not_included")),
        refused("no", code="blocked_api_access"),
        refused("no", code="organization_restricted"),
        (400, {"code": "Client specified an invalid argument", "error": "Incorrect API key"}),
        (429, nested(type="exceeded_current_quota_error")),
        (429, nested(code="1113")),
        refused("no", code="model_decommissioned"),
        refused("The supported API model names are one or two, but you passed m."),
        (404, nested("The model `m` has been deprecated", code="model_not_found")),
        (404, gemini("NOT_FOUND", "This model models/m is no longer available.")),
        (410, nested()),
        refused("Third-party apps now draw from your extra usage, not your plan limits."),
        (None, nested(code="server_error", error_type="authentication")),
    ],
    "context": [
        refused("input length and `max_tokens` exceed context limit: 7 + 3 > 8"),
        refused("Input is too long for requested model."),
        (400, {"code": "invalid", "error": "This model's maximum prompt length is 8"}),
        refused("You passed 9 input tokens. However, the model's context length is only 8"),
        refused("The input (9 tokens) is longer than the model's context length (8 tokens)."),
        refused("Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."),
        (422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8"}),
        (400, {"error": "The tokens to keep is greater than the context length."}),
        (500, nested("the input length exceeds the context length")),
        refused("Your request exceeded model token limit: 8"),
        refused("invalid params, context window exceeds limit"),
        refused("The input token count is 9 but model only supports up to 8."),
        refused("The prompt length (9) should not exceed max_num_tokens (8)"),
        refused("max_tokens must be at least 1, got -128."),
        refused("Total tokens of image and text exceed max message tokens."),
        refused("number of input tokens (9) has exceeded max_prompt_tokens (8) limit."),
        (400, {"errors": [{"message": "9 tokens cannot exceed the total tokens limit 8"}]}),
        (413, {"errors": [{"message": "The tokens (9) exceeded this model context window limit"}]}),
        (400, {**nested(code="invalid_prompt"), "metadata": {"raw": "prompt is too long"}}),
        refused("Input token length 9 exceeds the allowed 8"),
        refused("Range of input length should be [1, 8]"),
        refused("prompt token count of 9 exceeds the limit of 8"),
        (400, relayed(json.dumps(anthropic("invalid_request_error", "prompt is too long")))),
        (400, relayed(nested(code="context_length_exceeded"), error_type="invalid_request")),
        (400, relayed("Input is too long for requested model.")),
        (400, nested("The maximum context length is 8", code="invalid_prompt")),
        (400, {**nested(code="invalid_prompt"), "error_type": "context_length_exceeded"}),
    ],
    "server": [
        refused("no", code="output_parse_failed"),
        refused("no", code="json_validate_failed"),
        (424, nested()),
    ],
    "rate_limited": [
        (None, nested(code="too_many_requests")),
        (None, nested("Requests have exceeded token rate limit of your tier.")),
        (429, nested("Too many input tokens this minute")),
        (None, nested("Rate limit reached for m", type="invalid_request_error")),
    ],
    "filtered": [
        (None, nested(code="cyber_policy")),
        (None, nested("This content was flagged for possible cybersecurity risk.")),
        (400, anthropic("invalid_request_error", "Output blocked by content filtering policy")),
        (403, nested("Request blocked: a pattern", metadata={"error_type": "permission_denied"})),
        (400, nested(code="1301")),
    ],
    "request": [
        *((None, nested(code=code)) for code in ("invalid_image_url", "image_too_large")),
        (None, nested(code="data_residency_mismatch")),
        (None, nested(code="invalid_image_detail")),
        (400, nested("Invalid Responses API request", code="invalid_prompt")),
        refused("max_tokens must be at least 1, got -1."),
        (None, nested(code="server_error", error_type="image_download_failed")),
        (400, {**nested(code="invalid_prompt"), "error_type": "invalid_request"}),
        refused("1 validation error: [{'type': 'missing', 'input': 'the prompt is too long'}]"),
        refused("The parameter `functions` has been deprecated for this model."),
        refused("The image exceeds the limit of 5 MB"),
        refused("max_tokens: 9 > 8, which is the maximum allowed number of output tokens"),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "body"), [(kind, *case) for kind, cases in ERRORS.items() for case in cases]
)
def test_each_vendors_error_gets_its_kind(kind, status, body):
    assert judge(status, body).kind == kind


@pytest.mark.parametrize(
    ("body", "wait"),
    [
        (nested("Please try again in 11.054s."), 11.054),
        (nested("Please try again in 20ms. Visit the site."), 0.02),
        (nested("Please try again in 1h2m3.5s."), 3723.5),
        (nested("Try again in 35 seconds."), 35),
        (nested("Please retry in 9.5s."), 9.5),
        (nested("Retry after 250 milliseconds"), 0.25),
        (nested("Try again in a moment."), 0),
        (nested(resets_in_seconds=900), 900),
        (nested(headers={"retry-after": "7"}), 7),
    ],
)
def test_a_wait_is_read_from_an_error_inside_a_stream(body, wait):
    assert judge(None, body).wait == pytest.approx(wait)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"detail": "The 'm' model is not supported when using Codex with that account."}),
        (400, {"code": "invalid", "error": "Model not found: m"}),
        refused("no", code="model_not_available"),
    ],
)
async def test_a_model_that_the_config_names_and_the_provider_lacks(start, a, status, body):
    a.script(Status(status, body))
    proxy = await start(target_a={"model": "m"})
    assert (await proxy.ask(CHAT)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "account")


def failed(**error):
    response = {"id": "r", "status": "failed", "error": {"message": "no", **error}}
    return Raw([event({"type": "response.failed", "response": response})])


async def test_a_spent_plan_falls_back_with_no_retry(start, a, api):
    a.script(Status(400, anthropic("invalid_request_error", "You're out of extra usage.")))
    proxy = await start(retry={"attempts": 3})
    assert (await proxy.ask(api)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "account"), ("b", "ok")]


@pytest.mark.parametrize("code", ["cyber_policy", "invalid_image", "data_residency_mismatch"])
async def test_a_requests_own_fault_in_a_stream_goes_no_further(start, a, b, code):
    a.script(failed(code=code))
    proxy = await start(retry={"attempts": 3})
    async with proxy.post(RESPONSES) as response:
        assert (response.status, (await response.json())["error"]["code"]) == (400, code)
    assert (len(a.requests), len(b.requests)) == (1, 0)


async def test_a_long_wait_told_in_a_stream_is_not_retried(start, a):
    a.script(failed(code="rate_limit_exceeded", message="Please try again in 11.054s."))
    proxy = await start(retry={"attempts": 3})
    assert (await proxy.ask(RESPONSES)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "rate_limited"), ("b", "ok")]


@pytest.mark.parametrize(("preset", "kind"), [("openrouter", "request"), ("openai", "filtered")])
async def test_invalid_prompt_means_what_it_means_at_that_vendor(start, a, preset, kind):
    a.script(Status(400, nested(code="invalid_prompt")))
    proxy = await start(provider_a={"preset": preset})
    await proxy.text(CHAT)
    assert results(await proxy.turn()) == [("a", kind)]
