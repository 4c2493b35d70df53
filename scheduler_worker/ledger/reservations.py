"""Reading reservations."""

from collections.abc import Sequence

from scheduler_worker.engine.state.reservations import Reservation
from scheduler_worker.ledger.connection import Ledger


def read(ledger: Ledger, request_ids: Sequence[str]) -> dict[str, Reservation]:
    found = zip(request_ids, ledger.fields("reservations", request_ids), strict=True)
    return {request_id: reservation for request_id, reservation in found if reservation}


def read_all(ledger: Ledger) -> dict[str, Reservation]:
    ids = ledger.read(("ZRANGE", ledger.key("reserved"), 0, -1))[0]
    return read(ledger, [each.decode() for each in ids])
