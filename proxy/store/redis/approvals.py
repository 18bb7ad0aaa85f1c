"""Held calls, shown to every replica. Only the one that holds a call applies a decision."""

import asyncio
import os
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.json import encode

from proxy.core.approval import Approval, Decider, Decision, Ruling, already_decided, not_found
from proxy.core.failure import ProxyError
from proxy.deadlines import Deadline
from proxy.formats import json
from proxy.store.base import Decide, StoreError
from proxy.store.redis.runner import StepRunner
from proxy.store.redis.script import ReplicaMessage
from proxy.telemetry.events import ApprovalResolved, Bus
from proxy.telemetry.tasks import RunningTasks

# A decision lasts as long as a stalled replica keeps its calls. It goes stale well before its
# sender gives up, so that none is applied after it has been answered.
_FRESH_SECONDS = 5.0
_ANSWER_SECONDS = 7.0
_LOOK_SECONDS = 0.5


def _decode_approval(text: str) -> Approval:
    """A model's arguments may hold half a character, which msgspec's own decoder refuses."""
    approval = msgspec.convert(fields := json.loads(text.encode()), Approval)
    approval.link_digest = fields.get("link_digest", "")
    return approval


async def _deny_as_lapsed(approval_id: str, decide: Decide) -> None:
    with suppress(ProxyError):  # It has been decided meanwhile.
        await decide(Ruling(approval_id, Decision.DENY, "Its approval lapsed.", Decider.WITHDRAWN))


class _Answer(Struct):
    grant: str | None = None
    error: tuple[int, str, str] | None = None


class RedisApprovals:
    def __init__(self, runner: StepRunner, bus: Bus) -> None:
        self._runner = runner
        self._bus = bus
        self.holding: dict[str, Decide] = {}
        self._answers: dict[str, asyncio.Future[_Answer]] = {}
        self._deciding = RunningTasks()

    async def post(self, approval: Approval, decide: Decide) -> None:
        self.holding[approval.id] = decide
        fields = {**msgspec.structs.asdict(approval), "link_digest": approval.link_digest}
        await self._runner.run("post", id=approval.id, approval=json.dumps(fields).decode())

    def take_down(self, approval_id: str, outcome: str) -> None:
        self.holding.pop(approval_id, None)
        self._runner.enqueue("take_down", id=approval_id, outcome=outcome)

    async def pending(self) -> list[Approval]:
        waiting, orphaned = await self._runner.run("held")
        for approval in map(_decode_approval, orphaned):
            approval.decision, approval.decided_by = Decision.DENY, Decider.WITHDRAWN
            approval.reason = "The replica that held it is gone."
            self._bus.emit(ApprovalResolved(approval))
        return sorted(map(_decode_approval, waiting), key=lambda each: each.created_at)

    async def find(self, approval_id: str) -> Approval | None:
        held = await self._runner.run("find_held", id=approval_id)
        return _decode_approval(held) if held else None

    async def forward(self, ruling: Ruling) -> Approval:
        ticket, body = os.urandom(8).hex(), encode(ruling).decode()
        self._answers[ticket] = answered = asyncio.get_running_loop().create_future()
        try:
            held, outcome = await self._runner.run_with_deadline(
                "forward", id=ruling.approval, ticket=ticket, body=body
            )
            if held is None:
                raise already_decided(outcome) if outcome else not_found()
            answer = await self._await_answer(ruling, answered)
        finally:
            del self._answers[ticket]
        if answer.error:
            raise ProxyError(*answer.error)
        approval = _decode_approval(held)
        approval.decision, approval.reason = ruling.decision, ruling.reason
        approval.decided_by, approval.grant = ruling.by, answer.grant
        return approval

    def receive(self, message: ReplicaMessage, age: float) -> None:
        if message.type == "answer":
            if (answered := self._answers.get(message.ticket)) and not answered.done():
                answered.set_result(msgspec.json.decode(message.body, type=_Answer))
            return
        ruling = msgspec.json.decode(message.body, type=Ruling)
        decide = self.holding.get(ruling.approval)
        if decide and age < _FRESH_SECONDS:
            self._deciding.start(self._answer(message.ticket, decide, ruling))

    def withdraw(self, approval_id: str) -> None:
        """For a call that was reported as denied while this replica was stalled."""
        if decide := self.holding.get(approval_id):
            self._deciding.start(_deny_as_lapsed(approval_id, decide))

    async def _await_answer(self, ruling: Ruling, answered: asyncio.Future[_Answer]) -> _Answer:
        """None comes if the call ended first, or if its replica dies. Its outcome then tells."""
        outcome = None
        with suppress(TimeoutError), Deadline(_ANSWER_SECONDS):
            while not (await asyncio.wait([answered], timeout=_LOOK_SECONDS))[0]:
                with suppress(StoreError):
                    outcome = await self._runner.run("outcome", id=ruling.approval)
                if outcome and outcome != f"{ruling.decision}, by {ruling.by}":
                    break
        if answered.done():
            return answered.result()
        if outcome == f"{ruling.decision}, by {ruling.by}":
            return _Answer()
        if outcome:
            raise already_decided(outcome)
        raise StoreError(
            "The replica that holds this call did not answer. It may have applied the decision."
        )

    async def _answer(self, ticket: str, decide: Decide, ruling: Ruling) -> None:
        try:
            answer = _Answer((await decide(ruling)).grant)
        except ProxyError as error:
            answer = _Answer(error=(error.status, error.code, error.message))
        except StoreError as error:
            answer = _Answer(error=(503, "store_unavailable", str(error)))
        self._runner.enqueue("answer", ticket=ticket, body=encode(answer).decode())
