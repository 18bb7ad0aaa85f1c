"""The results that a provider is owed, for calls that it has stored and the client never got.

A request that goes on from a stored response, or a conversation, is refused while one lacks them.
A streamed reply with follow-ups has its first response's id, which then stands for the last one.
"""

from collections.abc import Sequence
from contextlib import suppress

from proxy.core.request import Request
from proxy.core.stream import Frame
from proxy.core.text import label
from proxy.formats import FORMATS, json
from proxy.formats.base import string
from proxy.formats.calls import Denials, SeenCall
from proxy.formats.conversion.editing import with_fields
from proxy.formats.format import StoredResponses
from proxy.relay.offload import offload
from proxy.sessions.repair import UNKNOWN_OUTCOME
from proxy.store import Store, StoreError


class OwedResults:
    """Follows one request: pays what is owed, and notes what its own answer leaves owing."""

    def __init__(self, store: Store, request: Request, client: str | None) -> None:
        self._store = store
        self._request = request
        self._client = client
        self._stored = stored = FORMATS[request.endpoint.api].stored_responses
        self._conversation = stored.conversation(request) if stored else ""
        previous = string(json.field(request.fields, stored.previous)) if stored else ""
        self.continues = self._conversation or previous
        self._paid = False
        self._latest = self._announced = ""
        self._answer: tuple[str, Sequence[SeenCall]] | None = None

    async def supplied(self) -> Request:
        """The request, with what is owed. Routing goes on while the store is away."""
        request = self._request
        with suppress(StoreError):
            if self._stored and (owed := await self._store.owed_results(self._key(self.continues))):
                self._paid = True
                return await offload(len(request.body), _settled, self._stored, request, owed)
        return request

    def follow_up(self) -> None:
        """The model is being asked again, with the results of its last answer's calls."""
        self._paid = True
        if self._request.stream and not self._conversation:
            self._announced = self._announced or self._latest

    def answered(self, last: Frame, calls: Sequence[SeenCall]) -> None:
        """The provider has finished, and so has stored these calls."""
        if (stored := self._stored) and (self._conversation or stored.is_stored(self._request)):
            name = self._conversation or string(stored.response_in(last.payload).get("id"))
            self._answer = name, calls

    def delivered(self, denials: Denials) -> None:
        """The last of what has come is about to go to the client."""
        if self._answer is None or self._stored is None:
            return
        stored, self._answer = self._answer[0], None
        results = [self._stored.stand_ins(call, text) for call, text in denials.items() if call.id]
        self._latest = stored
        if self._announced:
            owed = {"last": stored, "results": results}
            self._store.owe_results(self._key(self._announced), json.dumps(owed).decode())
        elif results:
            self._store.owe_results(self._key(stored), json.dumps(results).decode())
        elif self._conversation and self._paid:  # A response may be gone on from again.
            self._store.owe_results(self._key(stored), None)

    def abandoned(self, denials: Denials) -> None:
        """The request has ended, perhaps with calls still held."""
        if self._answer:
            self.delivered({**dict.fromkeys(self._answer[1], UNKNOWN_OUTCOME), **denials})

    def _key(self, stored: str) -> str:
        return f"{label(self._client or '')} {label(stored)}"


def _settled(stored: StoredResponses, request: Request, noted: str) -> Request:
    owed = json.loads(noted.encode())
    if isinstance(owed, dict):
        request, owed = with_fields(request, {stored.previous: owed["last"]}), owed["results"]
    return stored.with_results(request, owed) if owed else request
