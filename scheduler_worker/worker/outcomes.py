"""From a decision to its event, and to the entry that the ledger commits."""

from typing import NamedTuple

import msgpack

from scheduler_worker.contract.events import FAILED, SELECTED, WAITING
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.ledger.commit import Entry, owner_revisions
from scheduler_worker.runtime.ids import event_head
from scheduler_worker.worker.decoding import Job

_pack = msgpack.Packer().pack


class Planned(NamedTuple):
    job: Job
    decision: Decision
    entry: Entry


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
    why = {"request": job.body, "choices": [choice.why for choice in decision.choices]}
    entry = Entry(
        request_id=job.request_id,
        digest=job.digest,
        recorded=job.sent is not None,
        instance_ids=job.instance_ids if request else [name for name in job.instance_ids if name],
        revisions=decision.revisions,
        event=_pack(event),
        why=_pack(why) if request else b"",
    )
    if request and request.action == "retry" and decision.demands:
        entry["frees"] = True
    if decision.choices:
        entry["allocations"] = decision.allocations
        entry["owners"] = owner_revisions([choice.site for choice in decision.choices], fleet)
    elif request and wants_to_wait and may_wait and not job.doomed:
        entry |= {
            "waiting": _pack(event | event_head(WAITING, at)),
            "wait_ms": round(request.wait_s * 1000),
            "priority": request.priority,
            "project": request.project,
            "body": job.body,
            "reason": event["reason"],
            "message": event["message"],
        }
    return Planned(job, decision, entry)
