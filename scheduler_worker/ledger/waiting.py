"""Reading the waiting line."""

from collections.abc import Iterator, Sequence

from scheduler_worker.contract.fields import Json
from scheduler_worker.ledger.connection import Ledger, unpack

_AT_ONCE = 32
"""A record may be as long as a body, and Redis serves nobody else while it copies them."""


def room_mark(ledger: Ledger) -> int:
    """A number that changes whenever a request that was refused might now fit."""
    state = ledger.read(("GET", ledger.key("state")))[0]
    return int(unpack(state)["room"]) if state else 0


def length(ledger: Ledger) -> int:
    return int(ledger.read(("ZCARD", ledger.key("waiting")))[0])


def records(ledger: Ledger, request_ids: Sequence[str]) -> Iterator[tuple[str, Json]]:
    """Those of these requests that are still pending."""
    for start in range(0, len(request_ids), _AT_ONCE):
        part = request_ids[start : start + _AT_ONCE]
        found = zip(part, ledger.fields("pending", part), strict=True)
        yield from ((request_id, record) for request_id, record in found if record)
