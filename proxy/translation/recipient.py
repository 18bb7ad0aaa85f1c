"""A target, with all that is known of it during one request."""

from dataclasses import replace

from proxy.config import Provider, Target
from proxy.config.profile import ProfileOverride
from proxy.core.api import Api
from proxy.core.prompt import Prompt
from proxy.core.request import Request
from proxy.providers.presets import demands_of, quirks_of, vendor_of
from proxy.providers.profiles import Profile
from proxy.translation.lessons import Lessons

_NONE_YET = Lessons()


class Recipient:
    def __init__(self, target: Target, provider: Provider, request: Request, first: bool) -> None:
        self.target = target
        self.model = target.model or request.model
        self.lessons = _NONE_YET
        self.is_meant = self.model == request.model and (first or not vendor_of(provider.preset))
        """Whether the client wrote its request for this model, at this vendor."""
        self._provider = provider
        self._api = request.endpoint.api

    @property
    def profile(self) -> ProfileOverride:
        return self.lessons.applied_to(self.target.profile)

    @property
    def cap(self) -> int | None:
        """The operator's limit, which stands above any belief about the model's."""
        cap = self.target.max_output_tokens
        return cap and min(cap, self.profile.max_output_tokens or cap)

    def quirks(self, api: Api) -> Profile:
        return quirks_of(self._provider.preset, api, self.model, self.profile)

    def demands(self) -> Profile | None:
        """What a request must meet to pass in the client's own format."""
        profile = self.profile
        demands = demands_of(self._provider.preset, self._api, self.model, profile, self.is_meant)
        if demands and self.target.max_output_tokens:
            return replace(demands, max_output_tokens=profile.max_output_tokens)
        return demands

    def formats(self, prompt: Prompt) -> list[Api]:
        """Those that a prompt may be written in, the best first."""
        spoken = self._provider.api
        if self.target.params or self._provider.forward_auth:  # Either is meant for one format.
            return [self._api if self._api in spoken else spoken[0]]

        def stops_reasoning(api: Api) -> bool:
            return bool(prompt.tools and self.quirks(api).effort_with_tools)

        return sorted(spoken, key=stops_reasoning)
