"""Requests: recorded, looked up, cancelled, and sent again."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from scheduler_worker.contract.events import FAILED, Reason, failure
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.ledger.connection import Ledger, NotFoundError, as_bytes, unpack
from scheduler_worker.ledger.constants import DIGEST_LENGTH, ORDER_DIGITS
from scheduler_worker.ledger.history import event_template, split_outcome


class Status(NamedTuple):
    """Where a request stands. Only `known` has an event."""

    state: Literal["accepted", "pending", "known", "conflict", "full", "unknown"]
    event: Json | None = None

    @property
    def is_open(self) -> bool:
        """Whether its outcome is still to come."""
        return self.state in ("accepted", "pending")


class Dispatch(NamedTuple):
    """Requests that the ledger has marked as sent, and that must now be published."""

    bodies: list[str]
    sent: int


def digest(body: str) -> str:
    return blake2b(
        body.encode(errors="backslashreplace"), digest_size=DIGEST_LENGTH // 2
    ).hexdigest()


def recordable(request: Request) -> Json:
    """A request as `open` in the scripts takes it."""
    body = request.canonical()
    return {
        "request_id": request.request_id,
        "digest": digest(body),
        "body": body,
        "project": request.project,
        "instance_ids": request.instance_ids,
        "priority": request.priority,
        "wait_ms": round(request.wait_s * 1000),
    }


def accept(ledger: Ledger, requests: Sequence[Request]) -> tuple[list[Status], Dispatch]:
    """Record requests, each of which has its ID."""
    items = list(map(recordable, requests))
    answers = list(ledger.run_batch("accept", items))
    statuses = [
        Status(each[0], unpack(as_bytes(each[1])) if each[1:] else None)
        for answer in answers
        for each in answer["results"]
    ]
    bodies = [i["body"] for i, s in zip(items, statuses, strict=True) if s.state == "accepted"]
    return statuses, Dispatch(bodies, answers[0]["sent"])


def look_up(ledger: Ledger, request_ids: Sequence[str]) -> list[Status]:
    # Pending first: a request that finishes between the two reads is then seen by both.
    pending, outcomes = ledger.read(
        ("HMGET", ledger.key("pending"), *request_ids),
        ("MGET", *(ledger.key(f"outcome:{each}") for each in request_ids)),
        durable=True,
    )
    return [
        Status("known", unpack(split_outcome(outcome).event))
        if outcome
        else Status("pending" if record else "unknown")
        for record, outcome in zip(pending, outcomes, strict=True)
    ]


def cancelled_template(ledger: Ledger) -> Json:
    outcome = failure(Reason.CANCELLED, "The request was cancelled")
    return event_template(ledger, FAILED) | outcome


def cancel(ledger: Ledger, request_id: str) -> tuple[Json, bool]:
    """The request's final event, and whether this call made it."""
    answer = ledger.run(
        "cancel", {"request_id": request_id, "template": cancelled_template(ledger)}
    )
    if "event" not in answer:
        raise NotFoundError(f"There is no request {request_id}")
    return unpack(as_bytes(answer["event"])), bool(answer["cancelled"])


def resend(
    ledger: Ledger, limit: int, queue_is_empty: bool, overtaken: int
) -> tuple[Dispatch, int]:
    """Requests that seem lost, and what to pass as `overtaken` next time."""
    args = {"limit": limit, "queue_is_empty": queue_is_empty, "overtaken": overtaken}
    answer = ledger.run("resend", args, durable=False)
    return Dispatch(answer["bodies"], answer["sent"]), answer["consumed"]


def offer(ledger: Ledger, request_ids: Sequence[str], limit: int) -> tuple[Dispatch, int]:
    """Wake these requests and those at their deadline.

    The number that comes with them changes whenever a waiting request may have become placeable.
    """
    answers = list(ledger.run_batch("offer", request_ids, {"limit": limit}, durable=False))
    bodies = [body for answer in answers for body in answer["bodies"]]
    return Dispatch(bodies, answers[0]["sent"]), answers[-1]["last_change"]


def waiting_line(ledger: Ledger) -> list[str]:
    """The IDs of the waiting requests, by priority and then age."""
    members = ledger.read(("ZRANGE", ledger.key("waiting"), 0, -1))[0]
    return [member[ORDER_DIGITS:].decode() for member in members]


def bodies(ledger: Ledger, request_ids: Sequence[str]) -> dict[str, str]:
    records = zip(request_ids, ledger.fields("pending", request_ids), strict=True)
    return {request_id: record["body"] for request_id, record in records if record}


def causes(ledger: Ledger, request_ids: Sequence[str]) -> dict[str, str]:
    """For those that the scheduler made itself. No message says so, since anyone can send one."""
    records = zip(request_ids, ledger.fields("pending", request_ids), strict=True)
    return {name: record["cause"] for name, record in records if record and "cause" in record}


def list_pending(ledger: Ledger, offset: int, limit: int) -> tuple[dict[str, Json], bool]:
    """Requests without an outcome, oldest first, and whether there are more."""
    found = ledger.read(("ZRANGE", ledger.key("accepted"), offset, offset + limit))[0]
    ids = [each.decode() for each in found[:limit]]
    records = zip(ids, ledger.fields("pending", ids), strict=True)
    return {each: record for each, record in records if record}, len(found) > limit


def finished_ids(ledger: Ledger, idle_s: float) -> Iterator[list[str]]:
    """IDs as their requests finish, or none after `idle_s`. Some may be missed: it is a hint."""
    subscription: Any
    with ledger.reaching(), ledger.client.pubsub(ignore_subscribe_messages=True) as subscription:
        subscription.subscribe(ledger.key("outcomes"))
        while True:
            message = subscription.get_message(timeout=idle_s)
            yield unpack(message["data"]) if message else []
