"""From a decision to its event, and to the proposal that the ledger commits."""

from typing import NamedTuple

import msgpack

from scheduler_worker.contract.events import FAILED, SELECTED, WAITING
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.state.fleet import Fleet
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
from scheduler_worker.worker.decoding import Job

_pack = msgpack.Packer().pack


class Planned(NamedTuple):
    job: Job
    decision: Decision
    proposal: Proposal


def event_for(
    decision: Decision, request_id: str | None, instance_ids: list[str], at: str | None = None
) -> Json:
    return {
        **event_head(SELECTED if decision.choices else FAILED, at),
        "request_id": request_id,
        "instance_ids": instance_ids,
        "project": decision.project,
        **decision.outcome,
        "warnings": decision.warnings,
    }


def prepare(job: Job, decision: Decision, fleet: Fleet, at: str, *, may_wait: bool) -> Planned:
    request = job.request
    wants_to_wait = request and request.wait_s and decision.outcome.get("retryable")
    if wants_to_wait and not may_wait and not job.doomed:
        decision.warnings = [*decision.warnings, "Too many requests are pending for this to wait"]
    event = event_for(decision, job.request_id, job.instance_ids, at)
    subject = _subject(job)
    why = {"request": job.body, "choices": [choice.why for choice in decision.choices]}
    packed, packed_why = _pack(event), _pack(why) if request else b""
    if not (request and decision.revisions):
        rejection = Rejection(kind="rejection", request=subject, event=packed, why=packed_why)
        return Planned(job, decision, rejection)

    ids, revisions = request.instance_ids, decision.revisions
    failed_boots = request.action == "retry" and bool(decision.demands)
    if decision.choices:
        selection = Selection(
            kind="selection",
            request=subject,
            event=packed,
            why=packed_why,
            plan=make_plan(ids, revisions, decision.allocations, fleet),
            failed_boots=failed_boots,
        )
        return Planned(job, decision, selection)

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
            body=job.body,
            reason=event["reason"],
            message=event["message"],
        )
    return Planned(job, decision, refusal)


def repeat(job: Job) -> Planned:
    """For a request that has an outcome already, and so is not planned."""
    nothing = Decision(project=job.project, outcome={})
    return Planned(job, nothing, Repeat(kind="repeat", request=_subject(job)))


def _subject(job: Job) -> Subject:
    return Subject(
        request_id=job.request_id,
        digest=job.digest,
        recorded=job.sent is not None,
        instance_ids=[name for name in job.instance_ids if name],
    )
