"""Which of a route's targets can take one request, and in what form."""

import re
from collections.abc import Callable
from dataclasses import replace

from proxy.config import Config, Route, Target
from proxy.config.presets import demands_of, quirks_of, vendor_of
from proxy.config.profile import Profile
from proxy.config.quirks import Quirks
from proxy.dialects import json, requests
from proxy.dialects.base import Json
from proxy.dialects.needle import Needle
from proxy.model.api import BETA_HEADERS, RESPONSES, Api
from proxy.model.failure import Failure, ProxyError
from proxy.model.prompt import Prompt
from proxy.model.request import Request
from proxy.model.text import shorten
from proxy.model.turn import Turn
from proxy.translation import passing, seals, stored
from proxy.translation.answer import Heading
from proxy.translation.fitting import REASONING, Fitting
from proxy.translation.formats import FORMATS
from proxy.translation.legs import Leg, TaggedLeg, TranslatedLeg
from proxy.translation.lessons import Lessons
from proxy.translation.messages.state import relabel
from proxy.translation.metering import metered
from proxy.translation.unfit import UnfitError, never_stored, not_stored
from proxy.translation.usage import STREAM_OPTIONS

_MARK = Needle(seals.MARK)
_LABEL = Needle('"media_type"')
_UNTAUGHT = Lessons()
_NOT_IN_A_HEADER = re.compile(r"[^\w.-]", re.ASCII)
_LONGEST_HEADER = 1000


class Crossing:
    """Nothing is translated until a target needs it, so an unused fallback costs nothing."""

    def __init__(self, config: Config, route: Route, request: Request, turn: Turn) -> None:
        self._providers = config.providers
        self._route = route
        self._request = request
        self._api = request.endpoint.api
        self._format = FORMATS[self._api]
        self._turn = turn
        self._client = config.clients.get(turn.client or "")
        self._legs: dict[str, Leg] = {}
        self._lessons: dict[str, Lessons] = {}
        self._skipped: dict[str, str] = {}
        """Why, for each target that cannot take the request."""

    def speaks(self, target: Target) -> bool:
        return self._api in self._providers[target.provider].api

    def may_take(self, target: Target) -> bool:
        """False where that is plain without reading the history."""
        if reason := self._objection(target):
            self._skipped[target.name] = reason
        return not reason

    def takes(self, target: Target) -> bool:
        """For a target that `may_take` it. If so, `leg` has the request in its form."""
        if target.name not in self._legs and target.name not in self._skipped:
            try:
                self._legs[target.name] = self._build(target)
            except UnfitError as error:
                self._skipped[target.name] = str(error)
        return target.name in self._legs

    def leg(self, target: Target) -> Leg:
        return self._legs[target.name]

    def mend(self, target: Target, failure: Failure) -> bool:
        """If a refusal shows how to make the request acceptable, do so, and tell whether it did."""
        known, before = self._known(target), self.leg(target)
        if (learned := known.after(failure)) == known:
            return False
        self._lessons[target.name] = learned
        try:
            self._legs[target.name] = self._build(target)
        except UnfitError:
            return False
        return self.leg(target).request.body != before.request.body

    def dropped(self, target: Target) -> str:
        """As a header's value. Some of the names are the client's own."""
        names = sorted(_NOT_IN_A_HEADER.sub("_", name) for name in self.leg(target).dropped)
        return shorten(", ".join(names), _LONGEST_HEADER)

    def no_target(self) -> ProxyError:
        message = f"No target of route '{self._route.name}' can take this request. {self._why()}"
        return ProxyError(400, "no_target", message)

    def explained(self, error: ProxyError) -> ProxyError:
        """The error of the targets that were tried, with why the others were not."""
        if not (self._skipped and self._request.endpoint.generates):
            return error
        return replace(error, message=f"{error.message} {self._why()}", body=b"")

    def _why(self) -> str:
        return " ".join(f"Skipped '{name}': {why}." for name, why in self._skipped.items())

    def _is_home(self, target: Target) -> bool:
        """Whether a request refers to this provider's storage, unless a tag says otherwise."""
        for each in self._route.targets:
            if self.speaks(each):
                return each.provider == target.provider
        return False

    def _objection(self, target: Target) -> str | None:
        request = self._request
        if not self.speaks(target):
            if not request.endpoint.generates:
                return f"it has no /{request.endpoint.path}"
            if self._providers[target.provider].forward_auth:
                return "it would get the caller's key for another format's vendor"
        for name in self._format.stored_fields:
            if name in request.fields and (value := json.field(request.fields, name)):
                if stored.is_made_up(value):
                    return never_stored(name)
                if seals.is_marked(value):
                    known = value.endswith(stored.tag_of(target.provider))
                else:
                    known = self._is_home(target)
                if not (known and self.speaks(target)):
                    return not_stored(name)
        return None

    def _build(self, target: Target) -> Leg:
        if not self.speaks(target):
            return self._translated(target)
        demands = self._demands(target)
        if demands and not passing.suits(self._request, demands):
            try:
                return self._translated(target)
            except UnfitError:
                if not self._has_no_other_way(target):
                    raise
        return self._direct(target, demands)

    def _has_no_other_way(self, target: Target) -> bool:
        """Then it is the target's to judge, as it would be with no proxy."""
        request = self._request
        is_alone = len(self._route.targets) == 1 and self._is_meant(target)
        return bool(
            (is_alone and not target.profile.model_fields_set)
            or any(json.field(request.fields, name) for name in self._format.stored_fields)
            or self._format.stored_input(request)
        )

    def _is_meant(self, target: Target) -> bool:
        """Whether the client wrote its request for this model, at this vendor."""
        return target.model in (None, self._request.model) and (
            target is self._route.targets[0]
            or vendor_of(self._providers[target.provider].preset) is None
        )

    def _demands(self, target: Target) -> Quirks | None:
        if not self._request.endpoint.generates:
            return None
        preset, profile = self._providers[target.provider].preset, self._profile(target)
        model = target.model or self._request.model
        demands = demands_of(preset, self._api, model, profile, self._is_meant(target))
        if demands and target.max_output_tokens:  # The operator's word stands above a belief.
            return replace(demands, max_output_tokens=profile.max_output_tokens)
        return demands

    def _direct(self, target: Target, demands: Quirks | None) -> Leg:
        request, at_home, known = self._request, self._is_home(target), self._known(target)
        if _MARK.is_in(request.body):
            request = _edited(request, self._format.unmarked)
        if not at_home:
            self._refuse_stored_input()
        if known.refuses_state:
            quirks = self._quirks(target, self._api)
            request = _edited(request, lambda body: self._format.stateless(body, quirks))
        dropped = set() if request is self._request else {REASONING}
        is_fallback = target is not self._route.targets[0]
        checks_labels = known.checks_labels or is_fallback or target.model
        if self._api is Api.MESSAGES and checks_labels and _LABEL.is_in(request.body):
            request = _edited(request, relabel)
        if demands:
            request = passing.tuned(request, demands, dropped)

        if self._api is not Api.RESPONSES:
            leg = Leg(requests.for_target(request, target), dropped)
            return metered(leg) if self._asks_for_usage(target) else leg
        tag = stored.tag_of(target.provider)
        if (previous := stored.previous_id(request)).endswith(tag):
            plain = {stored.PREVIOUS: previous.removesuffix(tag)}
            request = _with_body(request, json.loads(request.body) | plain)
        request = requests.for_target(request, target)
        if not at_home and request.endpoint is RESPONSES and stored.is_stored(request):
            return TaggedLeg(request, dropped, tag)
        return Leg(request, dropped)

    def _asks_for_usage(self, target: Target) -> bool:
        """Only where a limit depends on it, since it changes a request that would pass as it is."""
        counted = self._client is not None and self._client.counts_tokens
        return (
            counted
            and self._api is Api.CHAT
            and self._request.stream
            and STREAM_OPTIONS not in target.params
            and STREAM_OPTIONS not in self._quirks(target, Api.CHAT).refuses
        )

    def _translated(self, target: Target) -> Leg:
        """Into the first of the target's formats that can hold the request."""
        prompt, objections = self._prompt(), []
        for api in self._formats(target, prompt):
            try:
                return self._written(target, prompt, api)
            except UnfitError as error:
                objections.append(error)
        raise objections[0]

    def _formats(self, target: Target, prompt: Prompt) -> list[Api]:
        provider = self._providers[target.provider]
        if target.params or provider.forward_auth:  # Either is meant for one format.
            return [self._api if self.speaks(target) else provider.api[0]]

        def stops_reasoning(api: Api) -> bool:
            return bool(prompt.tools and self._quirks(target, api).effort_with_tools)

        return sorted(provider.api, key=stops_reasoning)

    def _written(self, target: Target, prompt: Prompt, api: Api) -> Leg:
        request, turn = self._request, self._turn
        model = target.model or request.model
        owner = seals.owner(target.provider, api, model)
        cap = target.max_output_tokens
        fit = Fitting(
            prompt,
            self._quirks(target, api),
            None if self._known(target).refuses_state else owner,
            cap and min(cap, self._profile(target).max_output_tokens or cap),
        )
        if request.beta and BETA_HEADERS[self._api] != BETA_HEADERS[api]:
            fit.dropped.add(BETA_HEADERS[self._api])
        body = {"model": model, **FORMATS[api].write(fit, request.stream, target.params)}
        settings = {name: json.raw(it) for name, it in body.items() if not isinstance(it, list)}
        sent = Request(FORMATS[api].endpoint, json.dumps(body), settings, model, request.stream)
        heading = Heading(request, turn.id, int(turn.started_at), model)
        return TranslatedLeg(sent, fit.dropped, heading, fit.terms(), owner)

    def _prompt(self) -> Prompt:
        try:
            return self._format.read(self._request)
        except UnfitError:
            self._refuse_stored_input()  # The plainer reason, if it is the one.
            raise

    def _refuse_stored_input(self) -> None:
        if name := self._format.stored_input(self._request):
            raise UnfitError(not_stored(name))

    def _quirks(self, target: Target, api: Api) -> Quirks:
        preset = self._providers[target.provider].preset
        return quirks_of(preset, api, target.model or self._request.model, self._profile(target))

    def _known(self, target: Target) -> Lessons:
        return self._lessons.get(target.name, _UNTAUGHT)

    def _profile(self, target: Target) -> Profile:
        return self._known(target).applied_to(target.profile)


def _edited(request: Request, edit: Callable[[Json], None]) -> Request:
    """The very same request if the edit changes nothing."""
    body = json.loads(request.body)
    edit(body)
    return request if body == json.loads(request.body) else _with_body(request, body)


def _with_body(request: Request, body: Json) -> Request:
    data = json.dumps(body)
    return replace(request, body=data, fields=json.split_object(data))
