"""The results as Markdown."""

from collections.abc import Callable, Sequence

from bench.drill.load import Fate, Outcome
from bench.peers.results import Drill, Row, Verdict
from bench.table import milliseconds, number


def figures(rows: Sequence[Row]) -> str:
    names, peers = list(rows[0].figures), list(rows[0].verdicts)
    head = ["", *names, *(f"against {peer}" for peer in peers)]
    body = [
        [
            row.title,
            *map(row.shown, names),
            *(_verdict(row.verdicts[peer]) for peer in peers),
        ]
        for row in rows
    ]
    return _table(head, body)


def fates(drill: Drill) -> str:
    def cell(outcome: Outcome) -> str:
        return ", ".join(f"{share:.0%} {fate}" for fate in Fate if (share := outcome.share(fate)))

    return _by_sickness("primary", drill, cell)


def waits(drill: Drill) -> str:
    def cell(outcome: Outcome) -> str:
        median, worst = (milliseconds(outcome.percentile(rank)) for rank in (50, 99))
        return f"{median.removesuffix(' ms')} / {worst}"

    return _by_sickness("first token, p50 / p99", drill, cell)


def _verdict(verdict: Verdict) -> str:
    ratio = verdict.ratio
    share = f"1/{number(1 / ratio)}" if 0 < ratio <= 0.5 else f"{ratio:.2f}"
    if verdict.lead is None:
        return share
    target = "below" if verdict.lead == 1 else f"1/{verdict.lead}"
    return f"{share} ({target} {'MISSED' if verdict.missed else 'met'})"


def _by_sickness(corner: str, drill: Drill, cell: Callable[[Outcome], str]) -> str:
    head = [corner, *next(iter(drill.values()))]
    return _table(head, [[name, *map(cell, ways.values())] for name, ways in drill.items()])


def _table(head: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(head, *body, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
    return "\n".join(
        f"| {' | '.join([title.ljust(first), *map(str.rjust, cells, widths)])} |"
        for title, *cells in (head, rule, *body)
    )
