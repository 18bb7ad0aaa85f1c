"""The blocks of numbers: how long to wait, how often to try, how much to hold."""

from typing import Annotated, Literal

from pydantic import Field

from proxy.config.clients import Budget
from proxy.config.fields import Count, Name, OneOrMany, Section, one_of
from proxy.config.units import Delay, Duration, Lifetime, Size

_MINUTE = 60.0
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_MIB = 1024**2


class Sticky(Section):
    """When a session stays with the target that keeps rescuing it."""

    threshold: Count = 4
    """This many rescues within the window pin the session."""
    window: Duration = 15 * _MINUTE
    """How long a rescue counts."""
    ttl: Lifetime = _HOUR
    """How long a pin lasts, or `never` for no end."""


class Retry(Section):
    """Further attempts at one target."""

    attempts: Count = 2
    """Attempts per target, the first included."""
    backoff: Delay = 0.25
    """The base of the wait between attempts.

    Left unset, a first retry does not wait while a healthy target is next.
    """
    max_wait: Delay = 5.0
    """The longest wait between attempts, Retry-After included."""


class AttemptTimeouts(Section):
    """The time limits of one attempt."""

    connect: Duration = 5.0
    """To open a connection."""
    first_token: Duration = 2 * _MINUTE
    """From sending a streamed request to its first content.

    Left unset, it is 5m for a chat request with a high reasoning_effort.
    """
    idle: Duration = 5 * _MINUTE
    """Between two pieces of content. Pings do not count."""
    thinking: Duration = 30 * _MINUTE
    """For this long, pings inside open reasoning or a hosted tool do count, for both of those."""
    unstreamed: Duration = 4 * _MINUTE
    """For the whole of an unstreamed attempt."""
    response: Duration = 10 * _MINUTE
    """Replaces first_token and unstreamed for the last target left."""


class Timeouts(AttemptTimeouts):
    """The time limits of an attempt, and of shutting down."""

    drain_delay: Delay = 0.0
    """How long new requests are still accepted after SIGTERM."""
    drain: Delay = 30.0
    """How long requests then get to finish."""


class Breaker(Section):
    """When a failing target is passed over."""

    failures: Count = 5
    """This many failed requests, or lost hedges, in a row open the breaker."""
    cooldown: Duration = 15.0
    """How long until a trial request is let through."""


class Limits(Section):
    """What the process will hold at once."""

    body: Size = 64 * _MIB
    """The largest request body, after decompression, and the largest answer."""
    event: Size = 16 * _MIB
    """The largest event in a provider's stream."""
    buffered: Size = 1024 * _MIB
    """The bytes held for all requests together."""
    concurrent: Count = 4096
    """The most requests in flight."""


class LoopRule(Section):
    """What counts as going in circles, and what is done about it."""

    repeats: Annotated[Count, Field(ge=2, le=100)] = 8
    """How often the same calls must have had the same results."""
    action: Annotated[Literal["warn", "ask", "stop"], one_of("action", ("warn", "ask", "stop"))] = (
        "warn"
    )
    """warn only emits the event, ask holds the next such call, and stop stops the session."""
    ignore: Annotated[tuple[Name, ...], OneOrMany] = ()
    """Globs for the names of tools that do not count."""


class Sessions(Section):
    """How sessions are recognised and how long they are remembered."""

    infer: bool = True
    """With no session header, derive an id from the start of the conversation."""
    retention: Duration = 7 * _DAY
    """How long an idle session is kept."""
    max: Count = 100_000
    """The most sessions kept."""
    max_turns: Count = 50
    """The most turns kept for each session."""
    keep_partial: bool = True
    """Keep the text that the client had received when its answer was cut short."""
    loop: LoopRule | None = LoopRule()
    """null turns the loop guard off."""
    budget: Budget | None = None
    """For each session that has no parent, together with its descendants."""
