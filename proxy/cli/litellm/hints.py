"""What to use in place of a LiteLLM setting that is not imported."""

import re

from proxy.config.errors import KeyPath

_HINTS = {
    "environment_variables": "backstay sets no variables; export these before it starts",
    "database_url|store_model_in_db": "keys, teams and models in LiteLLM's database are not "
    "read; give each caller a key under `clients`",
    "redis_.*|coordination_redis": "to share state between replicas, set `state` to a Redis URL",
    "(success_|failure_|service_)?callbacks?": "see `hooks`, /metrics and traces",
    "alerting.*|alert_.*": "see `notify`",
    "guardrails|policies|prompt_injection_params": "NOTHING CHECKS what this did; see `hooks` and "
    "`approvals`",
    "custom_auth|enable_(jwt|oauth2).*|litellm_jwtauth": "only keys under `clients` let callers in",
    "allowed_ips|allowed_routes|access_groups": "it restricts nobody now; see a client's `routes`",
    ".*budget.*": "NOTHING CAPS this spending now; see a client's `budget`",
    "cache|cache_params|cache_responses": "backstay caches no answers",
    "drop_params|modify_params": "backstay fits a request to the models that it knows; for "
    "another, list the fields in the route's `drop_fields`",
    "(max_|num_)retries|retry_policy|model_group_retry_policy": "`retry` is one for all targets",
    "cooldown_time|allowed_fails(_policy)?": "`breaker` is one for all targets",
    "ssl_verify": "certificates are always checked; see a provider's `ca_file`",
    "host|port": "see `listen`",
    "master_key": "LiteLLM reads it only under general_settings, or from LITELLM_MASTER_KEY",
    "set_verbose|json_logs": "logging is set by variables",
    "aws_(access_key_id|secret_access_key|session_token)": "AWS's own credential chain signs in, "
    "which may be another account; export AWS's usual variables, or set the provider's `profile`",
    "tenant_id|client_id|client_secret": "Azure's default credentials sign in; export "
    "AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
    "tags|enable_tag_filtering": "tags choose no target, so any request may reach any of a route's",
}


def hint_for(path: KeyPath) -> str:
    return next((hint for keys, hint in _HINTS.items() if re.fullmatch(keys, str(path[-1]))), "")
