"""From a decision to the proposal that the ledger commits."""

from typing import NamedTuple

import msgpack

from scheduler_worker.contract.events import PREEMPTION, WAITING
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.commit import (
    Proposal,
    Refusal,
    Rejection,
    Repeat,
    Selection,
    Subject,
    Wait,
)
from scheduler_worker.ledger.plan import make_plan
from scheduler_worker.runtime.ids import event_head
from scheduler_worker.worker.decoding import WorkItem
from scheduler_worker.worker.keeping import keep
from scheduler_worker.worker.rendering import render_event, render_why

_pack = msgpack.Packer().pack


class Planned(NamedTuple):
    item: WorkItem
    decision: Decision
    proposal: Proposal


def prepare(
    item: WorkItem, decision: Decision, world: World, at: str, *, cell: str, may_wait: bool
) -> Planned:
    request, fleet, keeping = item.request, world.fleet, decision.keeping
    wants_to_wait = (
        request and request.wait_s and decision.refusal and decision.refusal.reason.retryable
    )
    if wants_to_wait and not may_wait and not item.refusal:
        decision.warnings = [*decision.warnings, "Too many requests are pending for this to wait"]
    if keeping and keeping.note:
        decision.warnings = [*decision.warnings, keeping.note]
    cause = PREEMPTION if decision.has_preempted else item.cause
    event = render_event(
        decision, item.request_id, item.instance_ids, at, action=item.action, cause=cause
    )
    event["cell"] = cell
    subject = _subject(item)
    packed = _pack(event)
    packed_why = _pack(render_why(item.body, decision.choices)) if request else b""
    if not (request and decision.revisions):
        rejection = Rejection(kind="rejection", request=subject, event=packed, why=packed_why)
        return Planned(item, decision, rejection)

    ids, revisions = request.instance_ids, decision.revisions
    failed_boots = request.action == "retry" and bool(decision.demands)
    if decision.choices:
        selection: Selection = {
            "kind": "selection",
            "request": subject,
            "event": packed,
            "why": packed_why,
            "plan": make_plan(ids, revisions, decision.allocations, fleet),
            "failed_boots": failed_boots,
        }
        if decision.passed:
            selection["passed"] = decision.passed
        return Planned(item, decision, selection)

    refusal = Refusal(
        kind="refusal",
        request=subject,
        event=packed,
        why=packed_why,
        plan=make_plan(ids, revisions, [None if failed_boots else "same" for _ in ids], fleet),
        failed_boots=failed_boots,
    )
    if wants_to_wait and may_wait:
        refusal["wait"] = Wait(
            event=_pack(event | event_head(WAITING, at)),
            wait_ms=round(request.wait_s * 1000),
            priority=request.priority,
            project=request.project,
            body=item.body,
            reason=event["reason"],
            message=event["message"],
            note=(keeping and keeping.note) or None,
        )
        if keeping and keeping.is_change:
            refusal["keep"] = keep(request, decision, keeping, world, at, cell)
    return Planned(item, decision, refusal)


def repeat(item: WorkItem) -> Planned:
    """For a request that has an outcome already, and so is not planned."""
    nothing = Decision(project=item.project)
    return Planned(item, nothing, Repeat(kind="repeat", request=_subject(item)))


def _subject(item: WorkItem) -> Subject:
    return {
        "request_id": item.request_id,
        "digest": item.digest,
        "recorded": item.sent is not None,
        "instance_ids": [*filter(None, item.instance_ids)],
    }
