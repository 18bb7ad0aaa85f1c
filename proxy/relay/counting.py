"""Counting tokens. If no target does, it is estimated: an agent manages its context by it."""

from proxy.core.failure import ProxyError
from proxy.relay.context import RequestContext
from proxy.relay.failover import fail_over
from proxy.relay.offload import offload
from proxy.relay.planning import plan_targets
from proxy.translation import estimate

_NO_SUCH_ENDPOINT = (404, 405, 501)


async def count_or_estimate(context: RequestContext) -> None:
    providers, api = context.services.config.providers, context.endpoint.api
    cannot_count = [
        it.name for it in context.route.targets if api not in providers[it.provider].api
    ]
    if context.pinned_to not in cannot_count:
        try:
            await plan_targets(context)
            return await fail_over(context)
        except ProxyError as error:
            # The conversation itself can go on at a target that cannot count.
            nobody_can = error.code == "no_target" or error.status == 429 or error.status >= 500
            if not (error.status in _NO_SUCH_ENDPOINT or (cannot_count and nobody_can)):
                raise
    context.writer.headers["x-backstay-estimated"] = "true"
    body = await offload(len(context.request.body), estimate.answer, context.request)
    return await context.writer.answer(200, body, [])
