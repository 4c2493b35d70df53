"""The work that the ledger holds unfinished."""

from typing import NamedTuple

from scheduler_worker.contract.events import Reason
from scheduler_worker.ledger.connection import Ledger


class Unfinished(NamedTuple):
    pending: int
    waiting: int
    # The time of the oldest of each, if there is any:
    accepted: float | None
    queued: float | None
    unpublished: float | None


def unfinished(ledger: Ledger) -> Unfinished:
    pending, waiting, *oldest = ledger.read(
        ("HLEN", ledger.key("pending")),
        ("ZCARD", ledger.key("waiting")),
        *(("ZRANGE", ledger.key(name), 0, 0, "WITHSCORES") for name in Unfinished._fields[2:]),
    )
    return Unfinished(pending, waiting, *(float(first[1]) if first else None for first in oldest))


def waiting_by_reason(ledger: Ledger) -> dict[str, int]:
    """By the reason for which each was last refused."""
    reasons = [reason.value for reason in Reason if reason.retryable]
    counts = ledger.read(*(("ZCARD", ledger.key(f"waiting:{reason}")) for reason in reasons))
    return dict(zip(reasons, counts, strict=True))
