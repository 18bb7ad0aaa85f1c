"""Sockets and tasks return to their idle counts, and the log tells of no bug."""

import re
from collections import Counter
from collections.abc import Iterator

from bench.soak.check.violation import Violation
from bench.soak.records import Round

_EXPECTED_LINE = re.compile(
    rb'"event": ?"(request\.finished|listening|(session|approval|target|admin|config)\.\w+'
    rb'|worker\.(died|replaced))"'
)


def check(played: Round) -> Iterator[Violation]:
    idle, now = played.idle, played.census
    assert idle and now
    for kind, field in (("sockets", "descriptors"), ("tasks", "tasks")):
        more, fewer = Counter(getattr(now, field)), Counter(getattr(idle, field))
        if more != fewer:
            yield Violation(kind, f"left over: {dict(more - fewer)}; gone: {dict(fewer - more)}")
    for line in played.log.splitlines():
        if not _EXPECTED_LINE.search(line):
            yield Violation("log", line[:3000].decode(errors="replace"))
