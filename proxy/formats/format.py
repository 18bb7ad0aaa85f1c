"""All that the rest of the proxy may know of a wire format. Each format's folder makes one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from msgspec import Raw

from proxy.core.failure import ProxyError
from proxy.core.prompt import Prompt
from proxy.core.request import Conversation, Endpoint, Request
from proxy.core.steps import Step
from proxy.core.stream import Frame, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import listing, sse
from proxy.formats.base import CallNormalizer, Decoder, Encoder, Extender, Json, Results, Unchanged
from proxy.formats.calls import CallEditor, SeenCall
from proxy.formats.conversion.adapter import PromptAdapter
from proxy.formats.conversion.answer import ResponseEncoder, ResponseMeta
from proxy.formats.follow_up import FollowUpParts
from proxy.providers.profiles import Profile


@dataclass(frozen=True, slots=True)
class UsageOption:
    """For a format whose streams report usage only on request."""

    field: str
    ask: Callable[[Request], Request]
    """The very same request if it asks already."""
    is_report: Callable[[Json], bool]
    """Whether an event is there only because usage was asked for."""


@dataclass(frozen=True, slots=True)
class StoredResponses:
    """For a format whose providers keep answers, so that a request can go on from one."""

    previous: str
    """The request field that names the answer to go on from."""
    conversation: Callable[[Request], str]
    """The id of the stored conversation that a request adds to, if any."""
    is_stored: Callable[[Request], bool]
    response_in: Callable[[Json], Json]
    """The answer, with its `id`, in an unstreamed body or in an event. Empty if there is none."""
    with_response: Callable[[Frame, Json], Frame]
    """An event that holds the answer, with this one in its place."""
    stand_ins: Callable[[SeenCall, str], list[Json]]
    """The history items that tell a model, in these words, why its call has no result."""
    with_results: Callable[[Request, Sequence[Sequence[Json]]], Request]
    """Adds each call's `stand_ins`, unless the request has a result of its own for it."""
    items_in: Callable[[Request], list[Raw] | None]
    """Its history, or None if that has the wrong shape."""
    with_items: Callable[[Request, Sequence[Raw], str], Request]
    """With this history, and without the field of this name."""
    reference: Callable[[Raw], str]
    """The id of the stored item that this one stands for, if it does."""
    finished_item: Callable[[Json], Json]
    """The item that an event completes. Empty if there is none."""
    output_of: Callable[[Json], list[Json] | None]
    """An answer's items, or None if the provider is still at work on it."""


def _not_served(*_: Any) -> NoReturn:
    raise NotImplementedError("no client speaks this format")


@dataclass(frozen=True, slots=True, kw_only=True)
class Format:
    """One that only providers speak leaves out the fields that are `_not_served` by default."""

    name: str
    """As a provider's `api` names it."""
    endpoint: Endpoint
    """The one that generates."""
    other_endpoints: tuple[Endpoint, ...] = ()

    # HTTP.
    auth_header: str = "authorization"
    """Where a key goes. In `authorization` it is a bearer token."""
    auth_parameter: str = ""
    """Where in the query its clients may put a key instead."""
    version_headers: Mapping[str, str] = field(default_factory=dict)
    """Sent with every request: the caller's value, or else this one."""
    beta_header: str = ""
    """Lists beta features, and is passed on."""
    forwarded_query: Mapping[str, str] = field(default_factory=dict)
    """Passed on if the caller's query has them with these values."""
    listing_query: Mapping[str, str] = field(default_factory=dict)
    """Added to `GET models`."""
    listing_field: str = "data"
    model_listing: Callable[[Sequence[listing.Model]], Json] = listing.listing
    """What its clients get for `GET models`."""
    model_entry: Callable[[listing.Model], Json] = listing.entry
    version: str = "/v1"
    sdk_adds_version: bool = False
    """Whether its SDK adds `version` to a base URL, or expects to find it there."""
    error_body: Callable[[ProxyError], Json] = _not_served
    is_error_body: Callable[[Json], bool] = _not_served
    final_status: int = 400
    """The status on which its agents give up. They retry nearly any other."""

    # Requests.
    decode_request: Callable[[Request], Prompt] = _not_served
    """Raises UnfitError for what would lose its meaning in translation."""
    encode_request: Callable[[PromptAdapter, bool, Json], Json]
    """Also takes whether to stream, and the fields that the config sets."""
    conversation: Callable[[Request], Conversation] = _not_served
    results: Results = field(default=Results("", _not_served, _not_served, _not_served))
    """Finds calls and results in a history, and supplies a missing result."""
    steps_in: Callable[[Json], list[Step]] = lambda item: []
    """What one item of that history tells of an agent's work."""
    output_limits: tuple[str, ...]
    """The fields that limit the answer's length. Here and below, `a.b` is a field inside `a`."""
    choices_fields: tuple[str, ...] = ("n",)
    """Those that ask for several answers."""
    effort_field: str = ""
    output_field: str = ""
    """The object whose `type` is the shape asked of the answer."""
    has_own_shape: Callable[[Request], bool] = lambda request: False
    """Whether it asks for a shape in another way, which is the format's own."""
    settings_field: str = ""
    """An object that a target's `params` add to, and do not replace."""
    spelling: Callable[[str], str] = str
    """The usual spelling of a field's name, where its providers take several."""
    is_added_to: Callable[[Request], bool] = lambda request: False
    """Whether the provider adds to the prompt, in a way that is the format's own."""
    without_thinking: Callable[[Request], Json] = lambda request: {}
    """The other fields that must change when `thinking` is taken out."""
    relabelled: Callable[[Request], Request] = lambda request: request
    """With each image under the type that its bytes have, where providers check that."""
    thinks_in_silence: Callable[[Request], bool] = lambda request: False
    """Whether the model may think for long, with nothing in the stream to show it."""
    usage_option: UsageOption | None = None
    token_count: Callable[[int], Json] = lambda tokens: {"input_tokens": tokens}
    """The answer of its endpoint that counts tokens."""

    # What ties a request to one provider.
    unmarked: Callable[[Json], None] = lambda body: None
    """Takes out of a body what the proxy put into earlier answers."""
    stateless: Callable[[Json, Profile], None] = lambda body, profile: None
    """Takes out of a body whatever another provider of this format may have tied to itself."""
    unsuited: Callable[[Request, Profile], bool] = lambda request, profile: False
    """Whether it has something that the format allows, but this target does not."""
    stored_fields: tuple[str, ...] = ()
    """The fields that refer to something in one provider's storage."""
    stored_input: Callable[[Request], str | None] = lambda request: None
    """Names such a reference inside the history, if there is one."""
    stored_responses: StoredResponses | None = None

    # Answers.
    decode_response: Callable[[Request, bool], Decoder]
    """Also takes whether to give `OpaqueState` events."""
    decode_answer: Callable[[Json, bool], list[StreamEvent]]
    """The same for an unstreamed answer: the events that would have streamed it."""
    usage_in: Callable[[Json], Usage | None] = lambda payload: None
    """For an error, or the reply of an endpoint that does not generate."""
    encode_response: Callable[[ResponseMeta], ResponseEncoder] = _not_served
    """Writes a translated answer's parts as the client's events."""
    event: Callable[[Json], bytes] = _not_served
    end_marker: bytes = b""
    """What follows the finish, unless that is itself the last event."""
    encoder: Callable[[Request, str], Encoder] = _not_served
    """Writes a client's stream. Takes the request and its id."""
    keep_alive: bytes = sse.COMMENT
    normalizer: Callable[[Request], CallNormalizer] = lambda request: Unchanged()
    """Puts right the calls that providers double or break up."""
    drop_doubled_calls: Callable[[Json], bool] = lambda answer: False
    """Alters an unstreamed answer in place, and tells whether it did."""
    calls: Callable[[], CallEditor] = _not_served
    """Finds the calls that a client is about to get, and puts text in a denied one's place."""
    extender: type[Extender] | None = None
    """Without one, a broken answer is not continued."""
    follow_ups: FollowUpParts | None = None
    """Without them, a denial ends the answer."""

    @property
    def is_served(self) -> bool:
        return self.decode_request is not _not_served

    def respelled(self, fields: Mapping[str, Any]) -> Json:
        """Each of these, and each setting in their `settings_field`, under its usual name."""
        usual = {self.spelling(name): value for name, value in fields.items()}
        if isinstance(settings := usual.get(self.settings_field), dict):
            usual[self.settings_field] = {self.spelling(name): it for name, it in settings.items()}
        return usual
