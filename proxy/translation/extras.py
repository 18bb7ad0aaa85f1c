"""A request to an extra endpoint, which has no history to fit and is never translated."""

from dataclasses import replace

from proxy.config import Target
from proxy.core.failure import Failure
from proxy.translation import passing
from proxy.translation.recipient import Recipient
from proxy.translation.upstream_request import UpstreamRequest
from proxy.translation.variants import RequestVariants


class ExtraVariants(RequestVariants):
    def amend(self, target: Target, failure: Failure) -> bool:
        return False

    def _objection(self, target: Target) -> str | None:
        endpoint = self._request.endpoint
        lacks = None if endpoint.api_among(target.formats) else f"it has no /{endpoint.path}"
        return target.objection or lacks

    def _build(self, to: Recipient) -> UpstreamRequest:
        request, option = passing.for_target(self._request, to.target), self._format.usage_option
        endpoint = request.endpoint
        counts = request.stream and endpoint.extra and endpoint.extra.tokens == "always"
        if counts and option and self._asks_for_usage(to):
            request = option.ask(request)
        endpoint = replace(endpoint, api=endpoint.api_among(to.target.formats))
        return UpstreamRequest(replace(request, endpoint=endpoint), ())
