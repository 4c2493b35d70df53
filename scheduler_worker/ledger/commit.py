"""Writing a batch of decisions."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple, NotRequired, TypedDict

from scheduler_worker.engine.state.allocation import Allocation, Site
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.ledger.connection import Ledger, as_bytes
from scheduler_worker.ledger.mirror import Mirror


class Entry(TypedDict):
    """One decision, as commit.lua takes it."""

    request_id: str | None
    digest: str
    recorded: bool
    """The conductor sent it, so it counts only while its pending record exists."""
    instance_ids: Sequence[str]
    revisions: Sequence[int]
    event: bytes
    why: bytes
    frees: NotRequired[bool]
    """It is a retry: what the instances hold goes, whatever the outcome."""

    # For a selection:
    allocations: NotRequired[Sequence[Allocation]]
    owners: NotRequired[dict[str, int]]

    # For a refusal that may wait:
    waiting: NotRequired[bytes]
    """The event to publish instead, while the wait lasts."""
    wait_ms: NotRequired[int]
    priority: NotRequired[int]
    project: NotRequired[str]
    body: NotRequired[str]
    reason: NotRequired[str]
    message: NotRequired[str]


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
    AGAIN = "again"
    """It was planned on a state that the ledger never had, or has no longer."""


class Committed(NamedTuple):
    results: list[tuple[Result, bytes | None]]
    """With KNOWN comes the stored event."""
    receipt: str | None
    """For marking the new events as published."""


def commit(ledger: Ledger, mirror: Mirror, entries: Sequence[Entry], consumed: int) -> Committed:
    """Commit all that was planned on the mirror's last world.

    `consumed` is the latest time at which the conductor sent any of these requests.
    """
    args = {
        "reader": mirror.reader,
        "bookmark": mirror.bookmark,
        "cursor": mirror.cursor,
        "consumed": consumed,
        "decisions": entries,
    }
    answer = ledger.run("commit", args)
    results = [
        (Result(each[0]), as_bytes(each[1]) if len(each) > 1 else None)
        for each in answer["results"]
    ]
    if answer.get("bookmark") and all(result is Result.WRITTEN for result, _ in results):
        mirror.keep(answer["bookmark"])
    return Committed(results, answer.get("receipt"))


def owner_revisions(sites: Iterable[Site], fleet: Fleet) -> dict[str, int]:
    """The revision, as planned on, of each host and pool that these sites are charged to."""
    return {
        owner: owners.revision.item(owners.rows[owner.partition("/")[2]])
        for site in sites
        for owner in site["charges"]
        if (owners := fleet.owners_like(owner)) is not None
    }
