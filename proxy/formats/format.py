"""What each format provides for translation."""

from collections.abc import Callable
from dataclasses import dataclass

from proxy.core.api import Endpoint
from proxy.core.prompt import Prompt
from proxy.core.request import Request
from proxy.formats.base import Json
from proxy.formats.conversion.adapter import PromptAdapter
from proxy.formats.conversion.answer import Listener, ResponseEncoder
from proxy.providers.profiles import Profile


@dataclass(frozen=True, slots=True)
class Format:
    endpoint: Endpoint
    read: Callable[[Request], Prompt]
    write: Callable[[PromptAdapter, bool, Json], Json]
    """Also takes whether to stream, and the fields that the config sets."""
    listener: type[Listener]
    speaker: type[ResponseEncoder]
    event: Callable[[Json], bytes]
    unmarked: Callable[[Json], None]
    """Takes out of a body what the proxy put into earlier answers."""
    stateless: Callable[[Json, Profile], None]
    """Takes out of a body whatever another provider of this format may have tied to itself."""
    misordered: Callable[[Request, Profile], bool]
    """Whether the history is in an order that the format allows, but this target does not."""
    stored_fields: tuple[str, ...]
    """The fields that refer to something in one provider's storage."""
    stored_input: Callable[[Request], str | None]
    """Names such a reference inside the history, if there is one."""
