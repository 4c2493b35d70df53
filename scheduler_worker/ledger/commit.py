"""Committing a batch of decisions. docs/ledger.md describes the protocol."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple, NotRequired, TypedDict

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.reservations import Reservation
from scheduler_worker.ledger.connection import Ledger, Meanwhile, as_bytes
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.ledger.plan import Plan


class Subject(TypedDict):
    """The request that a proposal answers."""

    request_id: str | None
    digest: str
    recorded: bool
    """The conductor sent it, so it counts only while its pending record exists."""
    instance_ids: Sequence[str]


class Wait(TypedDict):
    """How a refused request waits, and the pending record to make for it if it has none."""

    event: bytes
    wait_ms: int
    priority: int
    project: str
    body: str
    reason: str
    message: str
    note: str | None


class Notice(TypedDict):
    event: bytes
    instance_ids: Sequence[str]


class Keep(TypedDict):
    """What a waiting request is to keep, in place of what it has."""

    reservation: Reservation | None
    plan: Plan
    """Its victims freed and its instances placed. That is tried, and never written."""
    leaving: Sequence[str]
    passed: Sequence[str]
    """With `leaving`, the requests' room and the earlier victims that the plan counts as free."""
    notices: list[Notice]


class Repeat(TypedDict):
    """A request that was not planned, because it has an outcome already."""

    kind: Literal["repeat"]
    request: Subject


class Rejection(TypedDict):
    """A failure that holds whatever the ledger's state, such as for a malformed request."""

    kind: Literal["rejection"]
    request: Subject
    event: bytes
    why: bytes


class Decided(TypedDict):
    request: Subject
    event: bytes
    why: bytes
    plan: Plan
    failed_boots: bool
    """What the plan replaces failed to boot, which counts against its hosts."""


class Selection(Decided):
    kind: Literal["selection"]
    passed: NotRequired[Sequence[str]]
    """The requests whose kept room it may have."""


class Refusal(Decided):
    kind: Literal["refusal"]
    wait: NotRequired[Wait]
    """While the wait lasts, the request is parked and neither plan nor event is written."""
    keep: NotRequired[Keep]


Proposal = Selection | Refusal | Rejection | Repeat


class Result(StrEnum):
    WRITTEN = "written"
    WAITING = "waiting"
    """It began to wait, and its waiting event was written."""
    PARKED = "parked"
    """It goes on waiting."""
    KNOWN = "known"
    """It had an outcome already."""
    CONFLICT = "conflict"
    """Its ID belongs to a request with another body."""
    FORGOTTEN = "forgotten"
    """The conductor sent it, but the ledger has no record of it."""
    LOST = "lost"
    """Its claim lost a race."""
    DISPUTED = "disputed"
    """Its claim was refused although nothing had changed."""
    OVERFLOW = "overflow"
    """Its claim would take a counter past what the ledger can count exactly."""
    AGAIN = "again"
    """It was planned on a state that the ledger never had, or has no longer."""


_RESULTS = {each.value: each for each in Result}


class Committed(NamedTuple):
    results: list[tuple[Result, list[bytes]]]
    """Each with the events to publish."""
    receipts: list[str]
    """For marking the new events as published."""


def commit(
    ledger: Ledger,
    mirror: Mirror,
    proposals: Sequence[Proposal],
    consumed: int,
    meanwhile: Meanwhile = None,
) -> Committed:
    """Commit all that was planned on the mirror's last world.

    `consumed` is the latest time at which the conductor sent any of these requests. `meanwhile`
    runs during each call to Redis. It may add to `proposals`, and those follow in another call.
    """
    args: Json = {
        "reader": mirror.reader,
        "bookmark": mirror.bookmark,
        "cursor": mirror.cursor,
        "consumed": consumed,
    }
    replies: list[str] = []
    receipts, bookmark = [], None
    had: dict[str | None, str] = {}
    while unsent := proposals[len(replies) :]:
        for answer in ledger.run_batch("commit", unsent, args, meanwhile=meanwhile):
            replies += answer["results"]
            had |= answer.get("had", {})
            receipts += [answer["receipt"]] if "receipt" in answer else []
            bookmark = answer.get("bookmark")
            args |= {"so_far": answer["so_far"], "bookmark": bookmark or args["bookmark"]}
    results = [
        _result(each, _RESULTS[reply], had) for each, reply in zip(proposals, replies, strict=True)
    ]
    as_planned = all(
        (result is Result.WRITTEN and "keep" not in proposal) or proposal["kind"] == "repeat"
        for proposal, (result, _) in zip(proposals, results, strict=True)
    )
    if bookmark and as_planned:
        mirror.keep(bookmark, is_all=args["so_far"]["alone"])
    return Committed(results, receipts)


def _result(
    proposal: Proposal, result: Result, had: Mapping[str | None, str]
) -> tuple[Result, list[bytes]]:
    if result is Result.WRITTEN and proposal["kind"] != "repeat":
        return result, [proposal["event"]]
    if result in (Result.WAITING, Result.PARKED) and proposal["kind"] == "refusal":
        notices = proposal["keep"]["notices"] if "keep" in proposal else ()
        first = [proposal["wait"]["event"]] if result is Result.WAITING else []
        return result, [*first, *(notice["event"] for notice in notices)]
    if result is Result.KNOWN:
        return result, [as_bytes(had[proposal["request"]["request_id"]])]
    return result, []
