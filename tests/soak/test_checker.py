"""The checker's finer lines, on records that are made for the purpose."""

import json
from dataclasses import replace

import pytest

from bench.soak.check import answers, budgets, held, stops
from bench.soak.check.case import Case
from bench.soak.check.memory import Growth, Level
from bench.soak.plan import APIS, Plan, Request, Try
from bench.soak.providers import FORMATS
from bench.soak.records import Arrival, Call, Order, Place, Record, Round, Ruling, Span, Story
from proxy import simulator
from proxy.simulator.parts import lay_out
from proxy.simulator.wire import event

WORDS = ["w7x0.0", " w7x0.1", " w7x0.2"]
CALL = Call("call_7x0x0z", "bash", {"command": "secret7x0x0z"}, "once", "secret7x0x0z")
HERE, SIBLING, ELSEWHERE = Place(1, 2), Place(1, 3), Place(4, 4)
REQUEST = Request(7, "chat", True, "live", False, "chat", 3, 0, ("once",), False, 0, ())


@pytest.fixture(params=APIS)
def record(request):
    """A healthy exchange: the provider is asked at 1, the call allowed at 2, and all comes at 3."""
    answer = simulator.Answer(WORDS, calls=[simulator.Call(CALL.name, CALL.arguments, CALL.id)])
    stream = FORMATS[request.param]("tag", {}, lay_out(answer, ""))
    return Record(
        replace(REQUEST, api=request.param),
        place=HERE,
        began=0,
        ended=4,
        end="complete",
        status=200,
        headers={"content-type": "text/event-stream"},
        chunks=[(3, it) for it in (stream.opening(), *stream.pieces(), stream.closing()) if it],
        arrivals=[Arrival(1, "chat", False, Try(), None, "".join(WORDS), "", [CALL], 5, True)],
        rulings=[Ruling(CALL.secret, "once", 2, 200)],
    )


def refuse(record, message):
    record.status, record.headers = 503, {"content-type": "application/json"}
    record.chunks = [(3, json.dumps({"error": {"message": message}}).encode())]


def broken(record, *orders, **played):
    case = Case.of(record, Story([record], list(orders)), Round(**played))
    return {it.kind for check in (answers, held, stops) for it in check.check(case)}


def test_a_healthy_exchange_passes(record):
    assert broken(record) == set()


def test_no_piece_can_go_missing_or_come_twice(record):
    for at, piece in enumerate(record.chunks):
        before, after = record.chunks[:at], record.chunks[at + 1 :]

        assert broken(replace(record, chunks=[*before, *after])), at
        assert broken(replace(record, chunks=[*before, piece, piece, *after])), at


def test_only_an_earlier_kill_excuses_a_broken_connection(record):
    record.end, record.chunks = "broken", record.chunks[:2]

    assert broken(record, kills={HERE.life: 3.5}) == set()
    assert broken(record, kills={HERE.life: 4.5}) == {"truncation"}


def test_an_error_needs_a_cause(record):
    refuse(record, "No.")

    assert broken(record) == {"needless-error"}


@pytest.mark.parametrize("record", ["messages"], indirect=True)
@pytest.mark.parametrize(("end", "kills"), [("left", {}), ("broken", {HERE.life: 3.5})])
@pytest.mark.parametrize(("fault", "found"), [("error", set()), (None, {"needless-error"})])
def test_an_error_is_judged_by_its_cause_though_the_body_has_no_end(
    record, end, kills, fault, found
):
    error = {"type": "error", "error": {"type": "api_error", "message": "No."}}
    record.end, record.chunks = end, [record.chunks[0], (3, event(error))]
    record.arrivals[0].step = Try(fault=fault, after=1)

    assert broken(record, kills=kills) == found


def test_a_drain_must_give_a_request_its_time(record):
    refuse(record, "backstay is shutting down.")

    assert broken(record, drains={HERE.life: 3}) == set()
    assert broken(record, drains={HERE.life: 3.9}) == {"needless-error"}


@pytest.mark.parametrize(
    ("at", "ago", "diary", "found"),
    [
        (SIBLING, 0.1, [], {"revoked-key"}),
        (ELSEWHERE, 0.1, [], set()),
        (ELSEWHERE, 2, [], {"revoked-key"}),
        (ELSEWHERE, 2, [Span("cut off", HERE.life, -2, 2)], set()),
        (ELSEWHERE, 2, [Span("cut off", SIBLING.life, -2, 2)], {"revoked-key"}),
    ],
)
def test_only_another_replica_has_a_second_to_hear_of_a_revocation(record, at, ago, diary, found):
    record.arrivals[0].at = 0.1
    revocation = Order("revoke", -ago, -ago, -ago, at=at)

    assert broken(record, revocation, fleet=True, diary=diary) == found


@pytest.mark.parametrize(
    ("played", "overspent"),
    [
        ({}, True),
        ({"kills": {HERE.life: 4.5}}, False),
        ({"kills": {HERE.life: 9}}, True),
        ({"diary": [Span("stalled", HERE.life, 1, 2)]}, True),
        ({"diary": [Span("stalled", HERE.life, -2, 3)]}, False),
        ({"diary": [Span("cut off", HERE.life, -2, 3)]}, True),
    ],
)
@pytest.mark.parametrize("record", ["chat"], indirect=True)
def test_only_a_kill_or_a_long_silence_excuses_a_clients_overspending(record, played, overspent):
    record.request = replace(record.request, client="stored", affords=1)
    story = Story([record, replace(record, place=ELSEWHERE)])
    cases = [Case.of(it, story, Round(fleet=True, **played)) for it in story.records]

    assert any(budgets.check(cases)) == overspent


@pytest.mark.parametrize("change", [{"sent": 3.5}, {"status": 409}, {"decision": "deny"}])
def test_a_call_needs_an_earlier_decision_that_stood(record, change):
    record.rulings = [replace(record.rulings[0], **change)]

    assert broken(record) == {"leaked-call"}


def test_what_was_on_its_way_is_read_before_the_fence(record):
    stop = Order("stop", sent=0.5, acknowledged=0.8, fenced=1.2)

    assert broken(record, stop) == set()
    assert broken(record, replace(stop, fenced=0.9)) == {"sent-after-stop"}


def test_a_full_run_shows_a_leak_of_one_block_a_request():
    then = Level(60_000, 8000, 0, 5000, blocks=400_000, rss=0)
    now = replace(then, requests=100_000, blocks=405_000)

    assert Growth([then, now]).levelled_off
    assert not Growth([then, replace(now, blocks=now.blocks + 40_000)]).levelled_off


def test_the_plan_depends_on_the_seed_alone():
    plan = Plan(1, 100_000)

    assert len(told := [it for scenes in Plan(1, 1600, fleet=True).rounds() for it in scenes]) > 9
    assert sum(len(story) for it in told for story in (*it.before, *it.during)) == 1600
    assert plan.story(1234) == Plan(1, 100_000).story(1234) != Plan(2, 100_000).story(1234)


@pytest.mark.parametrize("record", ["messages"], indirect=True)
def test_only_a_cancel_may_be_told_over_a_block_that_is_left_open(record):
    text = {"index": 2, "content_block": {"type": "text", "text": ""}}
    error = {"type": "permission_error", "message": "session_cancelled: By an operator."}
    told = [
        *record.chunks[:5],
        (3, event({"type": "content_block_start", **text})),
        (3, event({"type": "content_block_stop", "index": 2})),
    ]
    cancelled = replace(record, chunks=[*told, (3, event({"type": "error", "error": error}))])
    finish = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}

    assert broken(cancelled, Order("cancel", sent=2.5)) == set()
    assert broken(replace(record, chunks=[*told, (3, event(finish))])) == {"unreadable"}
