"""What each request is and what it meets, as a pure function of the seed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")

APIS = ("chat", "responses", "messages", "gemini")
"""What clients speak."""
TARGETS = (*APIS, "bedrock", "converse")
"""`bedrock` is Claude in that cloud's envelope."""
ROUTE_LENGTH = 3
STORY = 4
"""A story is this many requests of one session, one after another."""

SHORT_TIMEOUT = 0.4
DRAIN = 0.3
PRICE = 0.001
"""Of a request on the routes that budgets are tried on."""

STATUSES = ("400", "401", "408", "429", "500", "503", "529", "spent", "overflow")
NO_REPLY = ("drop", "drop-reset")
BREAKS = ("close", "reset", "error", "garbage", "done", "torn", "abort")
ODD_STREAMS = ("dribble", "late-reset", "placeholders", "rechunked")
STALLS = ("silence", "hang")
STYLES = {"live": 5, "whole": 2, "continued": 2}
RACY_STYLES = {**STYLES, "hedged": 3, "refused": 1}
ASKED = ("once", "session", "deny", "ignore")
"""What the operator does about a call that waits for a person."""

UPHEAVALS = (
    "SIGTERM replica",
    "killed Redis",
    "paused worker",
    "killed PostgreSQL",
    "frozen Redis",
    "frozen PostgreSQL",
    "kill -9 replica",
    "paused replica",
    "kill -9 worker",
)
"""What befalls a fleet, in turn. The kills share a round, since its totals cannot be compared."""

Deed = Literal["leave", "cancel", "stop", "stop-client", "revoke", "crash", "reload", "bad-reload"]
Mistake = Literal["json", "model", "hook"]
Phase = Literal["before", "upload", "headers", "opening", "content", "backoff", "held", "anytime"]

_RELOAD_EVERY = 400
_RELOADS: dict[int, Deed] = {100: "reload", 200: "bad-reload"}
_UPHEAVALS_A_ROUND = 3
_BRIEF, _OUTLASTING_LEASES = 1.5, 6.5
_FATES = {"free": 8, "harmless": 3, "once": 4, "session": 1, "deny": 3, "rule": 2, "ignore": 0.4}
_MISTAKES: dict[Mistake | None, float] = {None: 99, "json": 0.5, "model": 0.5}
_QUIRKS = {None: 12, "dribble": 1, "late-reset": 1, "placeholders": 1, "repeat": 4}
_SURE_PHASES: tuple[Phase, ...] = ("headers", "opening", "content")
_RACY_PHASES: tuple[Phase, ...] = ("upload", "backoff", "held", "anytime", "anytime", "anytime")


@dataclass(frozen=True, slots=True)
class Try:
    """What the provider does, whichever is asked. So an open breaker hides no fault."""

    fault: str | None = None
    after: int = 0
    """How many pieces come before a break, or before it waits."""
    waits: bool = False
    """Whether it stays at the act's phase until the act is done."""
    delay: float = 0
    pace: float = 0
    quirk: str | None = None
    """`repeat`, or one of ODD_STREAMS: an oddity that must do no harm."""


@dataclass(frozen=True, slots=True)
class Act:
    deed: Deed
    phase: Phase
    delay: float = 0


@dataclass(frozen=True, slots=True)
class Request:
    number: int
    api: str
    stream: bool
    style: str
    racy: bool
    """Racy routes have short time-outs and timed acts. On the others all counts are certain."""
    primary: str
    words: int
    thoughts: int
    fates: tuple[str, ...]
    """One for each tool call of the answer."""
    at_limit: bool
    padding: int
    tries: tuple[Try, ...]
    """Any further try is healthy."""
    act: Act | None = None
    mistake: Mistake | None = None
    client: str = "main"
    session: str | None = None
    parent: str | None = None
    first: Literal["resume", "wait"] | None = None
    """What comes before it: lifting the story's stop, or time for news to reach every replica."""
    replica: int = 0
    slow: bool = False
    """Whether its answer is long, and its client slow to read."""
    affords: int = 0
    """With how many requests its story's budget is spent. The last of them passes it."""

    @property
    def is_stored_client(self) -> bool:
        return self.client not in ("main", "solo")

    @property
    def route(self) -> str:
        return route_name(self.style, self.racy, self.primary)


def targets_from(primary: str) -> tuple[str, ...]:
    return (TARGETS * 2)[TARGETS.index(primary) :][:ROUTE_LENGTH]


def route_name(style: str, racy: bool, primary: str) -> str:
    return f"{style}-{'racy' if racy else 'sure'}-{primary}"


class Upheaval(NamedTuple):
    name: str
    seconds: float = 0


class Scene(NamedTuple):
    before: Iterable[list[Request]]
    upheaval: Upheaval | None = None
    during: Iterable[list[Request]] = ()


@dataclass(frozen=True, slots=True)
class Plan:
    seed: int
    requests: int
    fleet: bool = False
    calm: bool = False
    """Whether nothing befalls the processes or the databases."""

    def rounds(self) -> Iterator[list[Scene]]:
        """What happens between one quiet point and the next."""
        for number in range(self._rounds):
            stories = range(number * self._round, (number + 1) * self._round)
            upheavals = self._upheavals(number) or [None]
            parts = 2 * len(upheavals)
            cuts = [len(stories) * at // parts for at in range(parts + 1)]
            told = [map(self.story, stories[at:end]) for at, end in pairwise(cuts)]
            yield [*map(Scene, told[::2], upheavals, told[1::2])]

    def story(self, index: int) -> list[Request]:
        dice = Random(f"{self.seed}/{index}")
        scheduled = self._scheduled(index)
        special = None if scheduled else _pick(dice, {None: 95, _spree: 3.5, _revocation: 1.5})
        story = special(dice, index) if special else self._session(dice, index, scheduled)
        return [replace(it, replica=dice.randrange(2)) for it in story] if self.fleet else story

    def _session(self, dice: Random, index: int, deed: Deed | None) -> list[Request]:
        deed = deed or _pick(dice, {None: 89, "stop": 10, "stop-client": 0.6})
        mistakes = _MISTAKES.copy()
        mistakes["hook"] = 0.7 * self.fleet
        stops = deed in ("stop", "stop-client", "crash")
        at, name, primary = dice.randrange(2), f"s{index}", dice.choice(TARGETS)
        inferred = deed is None and dice.random() < 0.05
        story = []
        for place in range(STORY):
            own: Deed | None = _pick(dice, {None: 91, "leave": 6, "cancel": 0 if inferred else 3})
            if deed and (place == at or (stops and at < place < STORY - 1)):
                own = deed if place == at else None
            request = _request(dice, index * STORY + place, own, primary)
            child = stops and dice.random() < 0.4
            story.append(
                replace(
                    request,
                    mistake=None if own or deed == "crash" else _pick(dice, mistakes),
                    client="solo" if deed == "stop-client" else "main",
                    session=None if inferred else f"{name}.{place}" if child else name,
                    parent=name if child else None,
                    first="resume" if stops and place == STORY - 1 else None,
                )
            )
        return story

    @property
    def _rounds(self) -> int:
        return min(max(self.requests // 4000, 4), 25)

    @property
    def _round(self) -> int:
        return -(-self.requests // (STORY * self._rounds))

    def _upheavals(self, number: int) -> list[Upheaval | None]:
        """None in the last round, so that all its counts must agree."""
        if self.calm or not self.fleet or number == self._rounds - 1:
            return []
        early = number < self._rounds // 4
        upheavals: list[Upheaval | None] = [Upheaval("SIGTERM supervisor")] if early else []
        for nth in range(number * _UPHEAVALS_A_ROUND, (number + 1) * _UPHEAVALS_A_ROUND):
            cycle, at = divmod(nth, len(UPHEAVALS))
            is_long = (cycle + self.seed) % 3 == 2
            upheavals.append(Upheaval(UPHEAVALS[at], _OUTLASTING_LEASES if is_long else _BRIEF))
        return upheavals

    def _scheduled(self, index: int) -> Deed | None:
        """Kills come early, so that the last process lives long enough to show a leak."""
        number, place = divmod(index, self._round)
        moment = Random(f"{self.seed}:{number}").randrange(self._round // 4, self._round * 3 // 4)
        if place == moment and number < self._rounds // 4 and not self.calm:
            return "crash"
        return _RELOADS.get((index + self.seed) % _RELOAD_EVERY)


def _spree(dice: Random, index: int) -> list[Request]:
    """Requests at once, under a stored client's budget or under the cap of their parent."""
    affords, primary, capped = dice.randint(1, 3), dice.choice(TARGETS), dice.random() < 0.6
    return [
        Request(
            index * STORY + place,
            dice.choice(APIS),
            stream=dice.random() < 0.5,
            style="paid",
            racy=False,
            primary=primary,
            words=2,
            thoughts=0,
            fates=(),
            at_limit=False,
            padding=0,
            tries=(Try(delay=dice.uniform(0.01, 0.1)),),
            client="main" if capped else f"c{index}",
            session=f"s{index}.{place}",
            parent=f"s{index}" if capped else None,
            affords=affords,
        )
        for place in range(STORY)
    ]


def _revocation(dice: Random, index: int) -> list[Request]:
    """A key is used, revoked in mid-answer, and tried again at once and a while later."""
    primary = dice.choice(TARGETS)
    return [
        replace(
            _request(dice, index * STORY + place, "revoke" if place == 1 else None, primary),
            client=f"c{index}",
            session=f"s{index}",
            first="wait" if place == STORY - 1 else None,
        )
        for place in range(STORY)
    ]


def _request(dice: Random, number: int, deed: Deed | None, primary: str) -> Request:
    act = _act(dice, deed) if deed else None
    phase = act.phase if act else None
    racy = phase not in _SURE_PHASES if act else dice.random() < 0.25
    style = _pick(dice, RACY_STYLES if racy else STYLES)
    stream = phase in ("opening", "content") or dice.random() < 0.7

    fates: tuple[str, ...] = ()
    if phase == "held":
        fates = ("ignore", *(_pick(dice, _FATES) for _ in range(dice.randrange(2))))
    elif dice.random() < (0.05 if style == "continued" else 0.25):
        fates = tuple(_pick(dice, _FATES) for _ in range(dice.choice((1, 1, 2, 3))))
    words = dice.randint(100, 300) if dice.random() < 0.004 else dice.randint(1, 8)
    if slow_reader := not (act or racy) and style == "live" and dice.random() < 0.008:
        words = 25
    if fates and racy and dice.random() < 0.5:
        words = 0
    thoughts = dice.randint(1, 3) if dice.random() < 0.2 else 0

    pieces = thoughts + words + 2 * len(fates)
    count = _pick(dice, {0: 66, 1: 22, 2: 7, 3: 3, 6: 2})
    tries = [_faulty(dice, pieces, racy, stream) for _ in range(count)]
    if tries and not racy and dice.random() < 0.07:
        tries[0] = Try("empty")  # Only the first, since from the last target it is passed on.
    if phase in _SURE_PHASES:
        after = dice.randint(1, words) if phase == "content" else 0
        tries = [*([Try("500")] if tries else []), Try(waits=True, after=after)]
    elif phase == "backoff":
        tries = [Try("429", delay=0.3)]
    else:
        slow = style == "hedged" and dice.random() < 0.5
        for _ in range(2):
            delay = dice.uniform(0.03, 0.12) if slow else 0
            pace = 0.004 if racy and words < 100 and dice.random() < 0.4 else 0
            quirk = _pick(dice, {**_QUIRKS, "rechunked": 0 if words or thoughts else 30})
            if quirk == "late-reset" and words > 8:
                quirk = None  # A reset discards what a busy reader has had no room for.
            tries.append(Try(delay=delay, pace=pace, quirk=quirk))

    return Request(
        number,
        dice.choice(APIS),
        stream,
        style,
        racy,
        primary,
        words,
        thoughts,
        fates,
        at_limit=not fates and dice.random() < 0.1,
        padding=20_000 if dice.random() < 0.02 else 0,
        tries=tuple(tries),
        act=act,
        slow=slow_reader,
    )


def _act(dice: Random, deed: Deed) -> Act:
    if deed in ("crash", "revoke", "reload", "bad-reload"):
        return Act(deed, "content")
    unseen: tuple[Phase, ...] = ("before",) if deed == "stop" else ()
    phase = dice.choice((*_SURE_PHASES, *_RACY_PHASES, *unseen))
    return Act(deed, phase, 0 if phase in _SURE_PHASES else dice.random() ** 2 * 0.1)


def _faulty(dice: Random, pieces: int, racy: bool, stream: bool) -> Try:
    fault = dice.choice(_pick(dice, {STATUSES: 4, NO_REPLY: 1, BREAKS: 6, STALLS: 2 * racy}))
    if fault == "done" and not stream:
        fault = "close"  # A body that parses was not cut short, with a finish reason or without.
    after = 0 if dice.random() < 0.35 else dice.randint(1, pieces)
    return Try(fault, after, quirk="repeat" if dice.random() < 0.25 else None)


def _pick(dice: Random, weights: dict[T, float] | dict[T, int]) -> T:
    return dice.choices(list(weights), list(weights.values()))[0]
