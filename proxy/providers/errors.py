"""The codes and wordings by which vendors and model servers tell their failures apart.

All are in lower case. A vendor's name says where one was seen: resellers relay each other's errors,
so each is believed from any provider. Wordings are regular expressions.
"""

from proxy.core.failure import FailureKind as Kind

ByVendor = dict[str, str]
WordingsByVendor = dict[str, list[str]]

CODES: dict[Kind, ByVendor] = {
    Kind.ACCOUNT: {
        "OpenAI": """
            insufficient_quota credit_balance_exhausted billing_not_active invalid_api_key
            billing_hard_limit_reached organization_spend_limit_exceeded account_deactivated
            project_spend_limit_exceeded api_key_spend_limit_exceeded access_terminated
            organization_usage_limit_exceeded unsupported_country_region_territory
        """,
        "ChatGPT plans": "usage_limit_reached usage_limit_exceeded usage_not_included",
        "Anthropic": """
            billing_error enforced_spend_limit_reached contract_spend_limit_reached
            linked_billing_required linked_organization_billing_unavailable
            linked_organization_spend_limit_reached organization_on_hold
            organization_type_not_supported parent_organization_required
            claude_code_key_creator_not_member cmek_key_disabled cmek_key_network_blocked
            cmek_not_approved user_profile_not_billable user_profile_billing_not_authorized
        """,
        "Gemini": "api_key_invalid billing_disabled service_disabled consumer_suspended",
        "Gemini, as a finish": "pup_limited_disabled",
        "Groq": "blocked_api_access organization_restricted model_terms_required",
        "OpenRouter": "payment_required token_limit_exceeded",
        "Moonshot": "exceeded_current_quota_error",
        "Alibaba": "arrearage",
        "Z.ai": "1110 1112 1113 1121 1304 1308 1309",
        "LiteLLM": "budget_exceeded",
    },
    Kind.CONTEXT: {
        "OpenAI": "context_length_exceeded",
        "Anthropic, Z.ai": "model_context_window_exceeded",
        "llama.cpp": "exceed_context_size_error",
        "GitHub Copilot": "model_max_prompt_tokens_exceeded",
        "Z.ai": "1261",
    },
    Kind.FILTERED: {
        "OpenAI": """
            content_filter content_policy_violation image_content_policy_violation
            misalignment_policy_violation bio_policy cyber_policy
        """,
        "Azure": "responsibleaipolicyviolation",
        "OpenRouter": "refusal",
        "Gemini": "safety recitation prohibited_content blocklist spii",
        "Alibaba": "data_inspection_failed datainspectionfailed",
        "Z.ai": "1301 sensitive",
    },
    Kind.RATE_LIMITED: {
        "OpenAI": "rate_limit_exceeded slow_down",
        "Anthropic": "ramp_limit_exceeded",
        "Azure": "too_many_requests rate_limit_reached ratelimitreached no_capacity",
        "Bedrock": "throttlingexception servicequotaexceededexception modelnotreadyexception",
        "Moonshot": "rate_limit_reached_error",
    },
    Kind.SERVER: {
        # The first three are the model's slips, which come as a 400.
        "Groq": "tool_use_failed output_parse_failed json_validate_failed capacity_exceeded",
        "Mistral": "3505",
        "Moonshot": "engine_overloaded_error",
        "Z.ai": "1234",
    },
}

WORDINGS: dict[Kind, WordingsByVendor] = {
    Kind.CONTEXT: {
        "OpenAI": [
            r"maximum context length",
            r"exceeds? (the |this )?(available |model'?s? )?context (window|length|size|limit)",
            r"input tokens exceed the configured limit",
        ],
        "Anthropic, Ollama, Z.ai": [r"prompt (is )?too long"],
        "Bedrock": [r"input is too long", r"too many input tokens", r"too many total text bytes"],
        "Gemini": [r"input token count .{0,40}(exceeds the maximum|but model only supports)"],
        "Cloudflare": [r"exceeded this model context window"],
        "watsonx": [r"cannot exceed the total tokens limit"],
        "Volcengine": [r"exceed max message tokens"],
        "SiliconFlow": [r"exceeded max_(prompt|total|seq)_\w+", r"must be less than max_seq_len"],
        "GitHub Models": [r"request body too large for \S+ model"],
        "Groq, Cerebras": [r"reduce the length of the (messages|input|prompt)"],
        "xAI": [r"maximum prompt length"],
        "Cohere": [r"too many tokens: (size limit|total number)"],
        "GitHub Copilot": [r"prompt token count of [\d,]+ exceeds the limit"],
        "Moonshot": [r"exceeded model token limit", r"total message size \d+ exceeds limit"],
        "MiniMax": [r"context window exceeds limit"],
        "Alibaba": [r"range of input length should be"],
        "Z.ai": [r"prompt exceeds max length"],
        "OpenRouter": [r"maximum allowed input length"],
        "vLLM": [
            r"maximum model length",
            r"context length is only",
            r"input prompt \(\d+ tokens\) is too long",
        ],
        # They take the prompt from the window, and refuse what is left. -1 is the caller's own.
        "vLLM, NVIDIA NIM": [r"max_tokens must be at least 1, got -(?!1\b)\d"],
        "TensorRT-LLM": [r"should not exceed max_num_tokens", r"exceeds maximum input length"],
        "SGLang, Together": [
            r"longer than the model'?s context length",
            r"(input length|token count) \(\d+ tokens\) exceeds the maximum allowed length",
        ],
        "TGI, Together": [
            r"`inputs` tokens \+ `max_new_tokens` must be",
            r"`inputs` must have less than \d+ tokens",
        ],
        "llama.cpp": [r"context size has been exceeded", r"larger than the max context size"],
        "LM Studio": [r"greater than the context length", r"context (the )?overflow"],
        "ds4": [r"but the configured context size is"],
        "LiteLLM": [r"context[ _]?(window|length)[ _]?exceeded"],
        "gateways": [
            r"exceeds? (the )?max(imum)? (context|number of (input|prompt) tokens)",
            r"(input|prompt) (token )?(length|count|tokens) \(?\d[^.]{0,20} exceed",
            r"(input|conversation) (is )?too long(:| for)",
        ],
    },
    Kind.ACCOUNT: {
        "Anthropic": [
            r"credit balance is too low",
            r"(specified|reached your) (workspace )?api usage limits",
            r"(out of|draw from your) extra usage",
            r"not yet available for this subscription",
            r"only authorized for use with claude code",
            r"organization has been disabled",
            r"not scoped to a workspace",
            r"not allowed from unsupported countries",
        ],
        "OpenAI": [
            r"account is not active",
            r"organization must be verified",
            r"billing hard limit has been reached",
            r"country, region, or territory not supported",
        ],
        "Alibaba": [r"account is in good standing"],
        "OpenAI, xAI": [r"incorrect api key"],
        "xAI": [r"used all available credits"],
        "Gemini": [
            r"api key (not valid|expired)",
            r"user location is not supported",
            r"not available in your country",
            r"prepayment credits are depleted",
            r"exceeded its monthly spending cap",
            r"\blimit: 0\b(?!\.\d)",
        ],
        "Vertex": [r"not allowed to use publisher model", r"not servable in region"],
        "Bedrock": [r"don.t have access to the model", r"use case details have not been submitted"],
        "DeepSeek, Moonshot, Z.ai": [r"insufficient balance"],
        "OpenRouter": [r"(budget|key) limit exceeded", r"insufficient credits"],
        "LiteLLM": [r"budget has been exceeded"],
    },
    Kind.FILTERED: {
        "OpenAI": [r"flagged (as potentially violating|for possible)", r"for safety reasons"],
        "Anthropic": [r"blocked by content filtering policy"],
        "Azure": [r"content management policy"],
        "DeepSeek": [r"content exists risk"],
        "Moonshot": [r"was considered high risk"],
        "OpenRouter": [r"requires moderation", r"input was flagged", r"^request blocked: "],
        "OpenRouter, Mistral": [r"blocked by .{0,40}guardrail"],
    },
    Kind.RATE_LIMITED: {
        "OpenAI, Groq": [r"rate limit (reached|exceeded)"],
        "Azure": [r"exceeded (the )?(token |call )?rate limit"],
        "OpenRouter": [r"rate-limited upstream"],
    },
}

# The provider once served this model, so asking for it is no mistake of the client's.
RETIRED_MODEL_CODES: ByVendor = {
    "Groq": "model_decommissioned",
    "Azure": "servicemodeldeprecating",
}
RETIRED_MODEL_WORDINGS: WordingsByVendor = {
    "OpenAI, Groq": [r"\bmodel \S+ has been (deprecated|decommissioned|retired)"],
    "Gemini, Azure": [r"\bmodel\b.{0,100} no longer available"],
    "Bedrock": [r"reached the end of its life"],
    "Cohere": [r"\bmodel \S+ was removed"],
    "DeepSeek": [r"supported api model names are"],
}

UNKNOWN_MODEL_CODES: ByVendor = {
    "OpenAI, Groq": "model_not_found",
    "Azure": "deploymentnotfound",
    "Mistral": "invalid_model unknown_model",
    "GitHub Copilot": "model_not_supported",
    "Together": "model_not_available",
    "Z.ai": "1211",
}
UNKNOWN_MODEL_WORDINGS: WordingsByVendor = {
    "OpenRouter": [r"is not a valid model id", r"no endpoints found"],
    "DeepSeek, SiliconFlow": [r"model (does )?not exist"],
    "Bedrock": [r"model identifier is invalid", r"on-demand throughput isn.t supported"],
    "LiteLLM": [r"invalid model name passed"],
    "OpenAI, vLLM": [r"\bmodel \S+ does not exist"],
    "ChatGPT plans": [r"model is not supported when using codex"],
    "xAI, Ollama": [r"\bmodel (\S+ )?not found"],
}

# OpenAI's filter has the code `invalid_prompt`. With these words it is a failed validation.
INVALID_PROMPT_WORDINGS: WordingsByVendor = {"OpenRouter": [r"invalid responses api request"]}

# An error inside a 200 has no status, but one of these stands for it.
STATUS_CODES: dict[int, ByVendor] = {
    400: {
        "OpenAI": """
            invalid_request_error invalid_prompt invalid_value unsupported_value
            unsupported_parameter string_above_max_length invalid_encrypted_content
            previous_response_not_found data_residency_mismatch
            invalid_image invalid_base64_image image_too_large image_too_small image_parse_error
            image_file_too_large unsupported_image_media_type empty_image_file
            failed_to_download_image image_file_not_found
        """,
        "OpenRouter": """
            invalid_request max_tokens_exceeded string_too_long unprocessable precondition_failed
            unsupported_image_format image_not_found image_download_failed
        """,
        "Gemini": "invalid_argument",
        "Bedrock": "validationexception",
        "vLLM": "badrequesterror",
    },
    401: {
        "Anthropic": "authentication_error",
        "OpenRouter": "authentication",
        "Gemini": "unauthenticated",
    },
    403: {
        "Anthropic": "permission_error",
        "OpenRouter, Gemini": "permission_denied",
        "Bedrock": "accessdeniedexception",
    },
    404: {
        "Anthropic": "not_found_error",
        "OpenRouter, Gemini": "not_found",
        "Bedrock": "resourcenotfoundexception",
    },
    413: {"Anthropic": "request_too_large", "OpenRouter": "payload_too_large"},
    429: {"Anthropic": "rate_limit_error", "Gemini": "resource_exhausted"},
    529: {"Anthropic": "overloaded_error"},
}

# What an operator can do about a cloud's refusal, by preset. The first wording that fits holds.
ADVICE: dict[str, dict[str, str]] = {
    "bedrock": {
        r"expired": "The AWS credentials have expired; sign in again.",
        r"token .{0,40}invalid|signature|unrecognizedclient|api key": (
            "AWS does not accept these credentials, or the region is not enabled for the account."
        ),
        r"access to the model|use case details|marketplace": (
            "The account lacks access to this model; ask for it in Bedrock's console."
        ),
        r"not authorized|accessdenied": (
            "These credentials need bedrock:InvokeModel and bedrock:InvokeModelWithResponseStream."
        ),
        r"identifier is invalid|on-demand throughput|resourcenotfound|does not resolve": (
            "The region has no such model; check `region`, or give its profile in `models`."
        ),
    },
    "vertex": {
        r"unauthenticated": "Google does not accept these credentials; sign in again.",
        r"service_disabled|billing": "Enable Vertex AI and billing in the project.",
        r"not_found|not servable|publisher model|does not resolve": (
            "Enable this model for the project in Model Garden, and check `region`."
        ),
        r"permission_denied": "These credentials need the role Vertex AI User in `project`.",
    },
    "azure": {r"principal|lacks the required": "Give it the role Cognitive Services OpenAI User."},
}
