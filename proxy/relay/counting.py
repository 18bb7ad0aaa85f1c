"""Counting tokens. If no target does, it is estimated: an agent manages its context by it."""

from proxy.core.failure import ProxyError
from proxy.relay.context import RequestContext
from proxy.relay.failover import fail_over
from proxy.relay.offload import offload
from proxy.relay.planning import plan_targets
from proxy.translation import estimate

_NO_SUCH_ENDPOINT = (404, 405, 501)
_NOT_FOR_THIS_MODEL = "support counting tokens"  # Bedrock


async def count_or_estimate(context: RequestContext) -> None:
    cannot_count = [
        it.name for it in context.route.targets if context.endpoint.api not in it.formats
    ]
    if context.pinned_to not in cannot_count:
        try:
            await plan_targets(context)
            return await fail_over(context)
        except ProxyError as error:
            # The conversation itself can go on at a target that cannot count.
            nobody_can = error.code == "no_target" or error.status == 429 or error.status >= 500
            has_no_count = error.status in _NO_SUCH_ENDPOINT or _NOT_FOR_THIS_MODEL in error.message
            if not (has_no_count or ((cannot_count or error.code == "no_target") and nobody_can)):
                raise
    context.writer.headers["x-backstay-estimated"] = "true"
    body = await offload(len(context.request.body), estimate.answer, context.request)
    return await context.writer.answer(200, body, [])
