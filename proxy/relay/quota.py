"""Keeping attempts within a provider's `limits`."""

from proxy.config import Target
from proxy.relay.attempt import Attempt
from proxy.relay.context import RequestContext
from proxy.store.fleet import Draw
from proxy.translation import estimate


def is_limited(context: RequestContext, target: Target) -> bool:
    """Vendors keep counting tokens apart from their models' quotas."""
    limits = context.services.config.providers[target.provider].limits
    has_any = limits.requests_per_minute or limits.tokens_per_minute
    return bool(has_any) and not context.endpoint.counts_tokens


def draw_for(context: RequestContext, target: Target) -> Draw:
    """The prompt counts at once, or a burst would all be let in before any of it had ended."""
    limits, body = context.services.config.providers[target.provider].limits, context.request.body
    tokens = 0
    if limits.tokens_per_minute and not context.request.form_type:
        tokens = estimate.tokens_in_body(body)
    now = context.services.store.now()
    return Draw(target.provider, now, tokens, limits.requests_per_minute, limits.tokens_per_minute)


def tokens_used(draw: Draw, attempt: Attempt) -> int:
    """What the provider has not reported is estimated. A request that it refused used none."""
    usage, answer = attempt.usage, estimate.tokens_in_text(attempt.length)
    if usage and usage.prompt:
        return usage.prompt + (usage.output if attempt.answered else max(usage.output, answer))
    was_taken = attempt.sent and (attempt.call.status or 200) < 400
    return draw.tokens + answer if was_taken else 0
