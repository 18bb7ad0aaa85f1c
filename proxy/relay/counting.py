"""Estimating a count of tokens that no target gives, since an agent manages its context by it."""

from proxy.core.failure import ProxyError
from proxy.relay.context import Exchange
from proxy.relay.offload import aside_if_huge
from proxy.translation import estimate
from proxy.translation.variants import RequestVariants

_NO_SUCH_ENDPOINT = (404, 405, 501)


def is_pinned_away(exchange: Exchange, variants: RequestVariants, pinned_to: str | None) -> bool:
    """Whether it asks for a count, and its session has left the targets that give one."""
    return estimate.counts_tokens(exchange.request.endpoint) and any(
        each.name == pinned_to and not variants.speaks(each) for each in exchange.route.targets
    )


def is_uncounted(exchange: Exchange, variants: RequestVariants, error: ProxyError) -> bool:
    """Whether it asked for a count in vain, though the conversation itself can go on."""
    if not estimate.counts_tokens(exchange.request.endpoint):
        return False
    translates = not all(map(variants.speaks, exchange.route.targets))
    nobody_can = error.code == "no_target" or error.status == 429 or error.status >= 500
    return error.status in _NO_SUCH_ENDPOINT or (translates and nobody_can)


async def answer_with_estimate(exchange: Exchange) -> None:
    exchange.writer.headers["x-backstay-estimated"] = "true"
    body = await aside_if_huge(len(exchange.request.body), estimate.answer, exchange.request)
    await exchange.writer.answer(200, body, [])
