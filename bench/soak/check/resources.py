"""Sockets and tasks return to their idle counts, and the log tells of no bug."""

import re
from collections import Counter
from collections.abc import Iterator

from bench.soak.check.violation import Violation
from bench.soak.records import Round

_EVENT = rb'"event": ?"(%s)"'
_USUAL = rb"request\.finished|listening|(session|approval|target|admin|config|budget)\.\w+"
_IN_A_FLEET = rb"|draining|worker\.(died|replaced)|(state|history)\.(failed|recovered)"


def check(played: Round) -> Iterator[Violation]:
    idle, now = played.idle, played.census
    assert idle and now
    for kind, field in (("sockets", "descriptors"), ("tasks", "tasks")):
        more, fewer = Counter(getattr(now, field)), Counter(getattr(idle, field))
        if more != fewer:
            yield Violation(kind, f"left over: {dict(more - fewer)}; gone: {dict(fewer - more)}")
    expected = re.compile(_EVENT % (_USUAL + _IN_A_FLEET * played.fleet))
    if played.log.count(b'"worker.died"') > len(played.kills):
        yield Violation("log", "a worker died that nobody had killed")
    for line in played.log.splitlines():
        if not expected.search(line):
            yield Violation("log", line[:3000].decode(errors="replace"))
