"""Which of a route's targets can take one request, and in what form."""

import re
from copy import copy
from dataclasses import replace
from typing import Self

from proxy.config import Config, Route, Target
from proxy.core.failure import Failure, ProxyError
from proxy.core.mark import MARK
from proxy.core.prompt import Prompt
from proxy.core.request import Request
from proxy.core.text import shorten
from proxy.core.turn import Turn
from proxy.formats import FORMATS, json
from proxy.formats.base import string
from proxy.formats.conversion import opaque_state
from proxy.formats.conversion.adapter import REASONING, PromptAdapter
from proxy.formats.conversion.answer import ResponseMeta
from proxy.formats.conversion.editing import edited, missing, with_fields
from proxy.formats.conversion.unfit import (
    OnlyHostedError,
    UnfitError,
    UnforcedError,
    never_stored,
    not_stored,
)
from proxy.formats.json import BytesSearch
from proxy.providers.profiles import Profile
from proxy.translation import passing
from proxy.translation.filters import call_checked, metered, tagged, truncation_checked
from proxy.translation.lessons import Lessons
from proxy.translation.recipient import Recipient
from proxy.translation.translator import Translation
from proxy.translation.upstream_request import UpstreamRequest

_MARK = BytesSearch(MARK)
_WRAPPED = f'"{MARK}'.encode()
_NOT_IN_A_HEADER = re.compile(r"[^\w.-]", re.ASCII)
_LONGEST_HEADER = 1000


class RequestVariants:
    """Nothing is translated until a target needs it, so an unused fallback costs nothing."""

    def __init__(
        self, config: Config, route: Route, request: Request, turn: Turn, *, metered: bool = False
    ) -> None:
        self._providers = config.providers
        self._route = route
        self._request = self._trimmed(request)
        self._api = request.endpoint.api
        self._format = FORMATS[self._api]
        self._turn = turn
        self._counts_tokens = metered
        self._answer_id = turn.id
        self._lessons: dict[str, Lessons] = {}
        """What an earlier request of the same turn has shown of each target."""
        self._variants: dict[str, UpstreamRequest] = {}
        self._recipients: dict[str, Recipient] = {}
        self._skipped: dict[str, str] = {}
        """Why, for each target that cannot take the request."""

    def following(self, request: Request) -> Self:
        """For a follow-up in the same turn, whose answer's parts need ids of their own."""
        variants = copy(self)
        variants._request = self._trimmed(request)
        variants._variants, variants._recipients, variants._skipped = {}, {}, {}
        variants._answer_id = f"{self._turn.id}x{len(self._turn.attempts)}"
        variants._lessons = self._lessons | {k: to.lessons for k, to in self._recipients.items()}
        return variants

    def speaks(self, target: Target) -> bool:
        return self._api in target.formats

    def may_take(self, target: Target) -> bool:
        """False where that is plain without reading the history."""
        if reason := self._objection(target):
            self._skipped[target.name] = reason
        return not reason

    def takes(self, target: Target) -> bool:
        """For a target that `may_take` it. If so, `variant` has the request in its form."""
        if target.name not in self._variants and target.name not in self._skipped:
            provider, first = self._providers[target.provider], target is self._route.targets[0]
            to = self._recipients[target.name] = Recipient(target, provider, self._request, first)
            to.lessons = self._lessons.get(target.name, to.lessons)
            try:
                self._variants[target.name] = self._build(to)
            except UnfitError as error:
                self._skipped[target.name] = str(error)
        return target.name in self._variants

    def variant(self, target: Target) -> UpstreamRequest:
        return self._variants[target.name]

    def amend(self, target: Target, failure: Failure) -> bool:
        """If a refusal shows how to make the request acceptable, do so, and tell whether it did."""
        to, before = self._recipients[target.name], self.variant(target)
        if (learned := to.lessons.after(failure)) == to.lessons:
            return False
        to.lessons = learned
        try:
            self._variants[target.name] = self._build(to)
        except UnfitError:
            return False
        return self.variant(target).request.body != before.request.body

    def dropped(self, target: Target) -> str:
        """As a header's value. Some of the names are the client's own."""
        names = sorted(_NOT_IN_A_HEADER.sub("_", name) for name in self.variant(target).dropped)
        return shorten(", ".join(names), _LONGEST_HEADER)

    def no_target(self) -> ProxyError:
        message = f"No target of route '{self._route.name}' can take this request. {self._why()}"
        return ProxyError(400, "no_target", message)

    def explained(self, error: ProxyError) -> ProxyError:
        """The error of the targets that were tried, with why the others were not."""
        if not (self._skipped and self._request.endpoint.generates):
            return error
        return replace(error, message=f"{error.message} {self._why()}", body=b"")

    def _trimmed(self, request: Request) -> Request:
        unwanted = self._route.drop_fields
        return passing.without(request, unwanted) if unwanted else request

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
        if target.objection:
            return target.objection
        if self._api not in target.formats:
            if not request.endpoint.generates:
                return f"it has no /{request.endpoint.path}"
            if self._providers[target.provider].forward_auth:
                return "it would get the caller's key for another format's vendor"
        for name in self._format.stored_fields:
            if name in request.fields and (value := json.field(request.fields, name)):
                if opaque_state.is_made_up_id(value):
                    return never_stored(name)
                if opaque_state.is_marked(value):
                    known = value.endswith(opaque_state.tag_of(target.provider))
                else:
                    known = self._is_home(target)
                if not (known and self.speaks(target)):
                    return not_stored(name)
        return None

    def _build(self, to: Recipient) -> UpstreamRequest:
        if not self.speaks(to.target):
            return self._translated(to)
        demands = to.demands() if self._request.endpoint.generates else None
        if demands and not passing.suits(self._request, demands):
            try:
                return self._translated(to)
            except UnfitError as error:
                is_ignored = isinstance(error, OnlyHostedError) and demands.ignores_hosted
                if is_ignored or not self._has_no_other_way(to):
                    raise
                if isinstance(error, UnforcedError):
                    return call_checked(_watched(self._direct(to, demands), demands))
        return _watched(self._direct(to, demands), demands)

    def _has_no_other_way(self, to: Recipient) -> bool:
        """Then it is the target's to judge, as it would be with no proxy."""
        request = self._request
        is_alone = to.is_meant and len(self._route.targets) == 1
        return bool(
            (is_alone and not to.target.profile.model_fields_set)
            or any(json.field(request.fields, name) for name in self._format.stored_fields)
            or self._format.stored_input(request)
        )

    def _with_history_fitted(self, to: Recipient, dropped: set[str]) -> Request:
        request, lessons = self._request, to.lessons
        if _MARK.is_in(request.body):
            request = edited(request, self._format.unmarked)
        if lessons.refuses_state:
            request = _stateless(request, to)
        if request is not self._request and (
            lessons.refuses_state or _WRAPPED in self._request.body
        ):
            dropped.add(REASONING)
        if lessons.checks_labels or not (to.is_meant and to.target is self._route.targets[0]):
            request = self._format.relabelled(request)
        return request

    def _direct(self, to: Recipient, demands: Profile | None) -> UpstreamRequest:
        target, dropped = to.target, set[str]()
        request = passing.with_defaults(self._with_history_fitted(to, dropped), target)
        if not (at_home := target is self._route.targets[0] or self._is_home(target)):
            self._refuse_stored_input()
        if demands:
            request = passing.tuned(request, demands, dropped)

        if stored := self._format.stored_responses:
            # The proxy remembers no stored answer. An id is the first provider's, unless tagged.
            tag = opaque_state.tag_of(target.provider)
            if (previous := string(json.field(request.fields, stored.previous))).endswith(tag):
                request = with_fields(request, {stored.previous: previous.removesuffix(tag)})
        variant = UpstreamRequest(passing.for_target(request, target), dropped)
        if stored and not at_home:
            variant = tagged(variant, tag)
        return metered(variant) if self._asks_for_usage(to) else variant

    def _asks_for_usage(self, to: Recipient) -> bool:
        """Only where a limit depends on it, since it changes a request that would pass as it is."""
        if not (self._counts_tokens and self._format.usage_option):
            return False
        field = self._format.usage_option.field
        return field not in to.target.params and field not in to.profile(self._api).refuses

    def _translated(self, to: Recipient) -> UpstreamRequest:
        """Into the first of the target's formats that can hold the request."""
        prompt, objections = self._prompt(), []
        for api in to.formats(prompt):
            try:
                return self._written(to, prompt, api)
            except UnfitError as error:
                objections.append(error)
        raise objections[0]

    def _written(self, to: Recipient, prompt: Prompt, api: str) -> UpstreamRequest:
        request, turn, target, model = self._request, self._turn, to.target, to.model
        owner, profile = opaque_state.owner(target.provider, api, model), to.profile(api)
        fit = PromptAdapter(prompt, profile, None if to.lessons.refuses_state else owner, to.cap)
        wire = FORMATS[api]
        if request.beta and self._format.beta_header != wire.beta_header:
            fit.dropped.add(self._format.beta_header)
        body = wire.encode_request(fit, request.stream, wire.respelled(target.params))
        if defaults := wire.respelled(target.default_params):
            body |= fit.without_refused(missing(body, defaults, wire.settings_field))
        if not wire.endpoint.names_model:
            body = {"model": model, **body}
        settings = {name: json.raw(it) for name, it in body.items() if not isinstance(it, list)}
        sent = Request(wire.endpoint, json.dumps(body), settings, model, request.stream)
        if to.lessons.refuses_state and profile.reasoning_filler:
            sent = _stateless(sent, to)
        meta = ResponseMeta(request, self._answer_id, int(turn.started_at), model)
        translation = Translation(meta, fit.response_options(), owner, fit.dropped)
        variant = UpstreamRequest(sent, fit.dropped, (translation,), is_translated=True)
        return _watched(variant, profile)

    def _prompt(self) -> Prompt:
        try:
            return self._format.decode_request(self._request)
        except UnfitError:
            self._refuse_stored_input()  # The plainer reason, if it is the one.
            raise

    def _refuse_stored_input(self) -> None:
        if name := self._format.stored_input(self._request):
            raise UnfitError(not_stored(name))


def _watched(variant: UpstreamRequest, profile: Profile | None) -> UpstreamRequest:
    return truncation_checked(variant) if profile and profile.cuts_prompts else variant


def _stateless(request: Request, to: Recipient) -> Request:
    api = request.endpoint.api
    return edited(request, lambda body: FORMATS[api].stateless(body, to.profile(api)))
