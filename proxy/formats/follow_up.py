"""Asking a model again once its calls are denied, and making one answer of all that it says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.calls import Denials
from proxy.formats.history import split_history

GAP = "\n\n"
"""Keeps two answers apart, in a format whose clients join all text."""

Split = tuple[list[Frame], list[Frame]]
"""A frame's content, and its share of the answer's ending."""


class TurnDraft(Protocol):
    """Gathers one answer as the model gave it, signatures and all."""

    def add(self, payload: Json) -> None:
        """An event, or the whole of an unstreamed answer."""

    def follow_up(self, request: Request, denials: Denials) -> Request:
        """The request that was answered, with this turn and a result for each of its calls."""


class Joiner(Protocol):
    """Makes one stream of several answers. Only the last has calls, and only its ending is sent."""

    def split(self, frame: Frame) -> Split: ...

    def watch(self, payload: Json) -> None:
        """Is shown each event that the client is sent."""

    def resume(self) -> None:
        """Another answer begins."""

    def joined(self, frame: Frame) -> list[Frame]:
        """A later answer's frame, as a part of the first."""

    def whole(self, earlier: Json, later: Json) -> Json:
        """Two unstreamed answers as one, with the later's id, ending and usage."""


@dataclass(frozen=True, slots=True)
class FollowUpParts:
    draft: type[TurnDraft]
    joiner: type[Joiner]


def by_events(frame: Frame) -> Split:
    """For a frame that cannot hold both content and an ending."""
    ends = any(isinstance(event, Finish | End) for event in frame.events)
    return ([], [frame]) if ends else ([frame], [])


def with_turns(request: Request, history: str, turns: Sequence[Json]) -> Request:
    items = [*split_history(request.fields, history), *turns]
    body = json.join_object({**request.fields, history: json.raw(items)})
    return replace(request, data=body, fields=json.split_object(body))
