"""A target, with all that is known of it during one request."""

from dataclasses import replace
from functools import lru_cache

from proxy.config import Provider, Target
from proxy.config.profile import ProfileOverride
from proxy.core.prompt import EFFORTS, Prompt
from proxy.core.request import Request
from proxy.providers.presets import profile_of, vendor_of
from proxy.providers.profiles import Profile
from proxy.translation.lessons import Lessons

_NONE_YET = Lessons()


class Recipient:
    def __init__(self, target: Target, provider: Provider, request: Request, first: bool) -> None:
        self.target = target
        self.model = target.model or request.model
        self._base = target.base_model or self.model
        self.lessons = _NONE_YET
        self.is_meant = self._base == request.model and (first or not vendor_of(provider.preset))
        """Whether the client wrote its request for this model, at this vendor."""
        self._provider = provider
        self._api = request.endpoint.api

    @property
    def override(self) -> ProfileOverride:
        return self.lessons.applied_to(self.target.profile)

    @property
    def cap(self) -> int | None:
        """The operator's limit, which stands above any belief about the model's."""
        cap = self.target.max_output_tokens
        return cap and min(cap, self.override.max_output_tokens or cap)

    def profile(self, api: str) -> Profile:
        return cautious_profile(self._provider.preset, api, self._base, self.override)

    def demands(self) -> Profile | None:
        """What a request must meet to pass in the client's own format."""
        override = self.override
        demands = _demands(self._provider.preset, self._api, self._base, override, self.is_meant)
        if demands and self.target.max_output_tokens:
            return replace(demands, max_output_tokens=override.max_output_tokens)
        return demands

    def formats(self, prompt: Prompt) -> list[str]:
        """Those that a prompt may be written in, the best first."""
        spoken = self.target.formats
        # Each of these is meant for one format.
        if self.target.params or self.target.default_params or self._provider.forward_auth:
            return [self._api if self._api in spoken else spoken[0]]

        def stops_reasoning(api: str) -> bool:
            return bool(prompt.tools and self.profile(api).effort_with_tools)

        return sorted(spoken, key=stops_reasoning)


@lru_cache(maxsize=1024)
def cautious_profile(
    preset: str | None, api: str, model: str, override: ProfileOverride
) -> Profile:
    """The rules for a request that the proxy writes, which err on the side of caution."""
    return _overridden(profile_of(preset, api).for_model(model), override)


@lru_cache(maxsize=1024)
def _demands(
    preset: str | None, api: str, model: str, override: ProfileOverride, meant: bool
) -> Profile | None:
    """The rules for a request that the client wrote, which are only the certain ones.

    One that was `meant` for this model is trusted to suit it. None if there are no rules.
    """
    vendor = vendor_of(preset)
    found = profile_of(preset, api).for_model(model)
    if meant or not found.known:
        if not (vendor or override.model_fields_set):
            return None
        found = replace(
            found if vendor else profile_of(None, api),
            efforts=EFFORTS,
            max_output_tokens=None,
            sampling=True,
            stops=None,
            refused_thinking=(),
        )
    if found.limit_in_context:
        found = replace(found, max_output_tokens=None)
    return _overridden(found, override)


def _overridden(believed: Profile, override: ProfileOverride) -> Profile:
    changes = override.model_dump(exclude_none=True)
    if override.tools:
        changes["effort_with_tools"] = None
    if override.sampling is False:
        changes["samples_at_none"] = False
    if override.forced_calls:
        changes["named_calls"] = True
    if override.max_output_tokens:
        changes["limit_in_context"] = False
    return replace(believed, **changes)
