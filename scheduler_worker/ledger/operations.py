"""Operations: read at one revision, and written only if that still stands."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import Operation
from scheduler_worker.contract.requests import Request
from scheduler_worker.ledger import changes
from scheduler_worker.ledger.connection import Ledger, unpack
from scheduler_worker.ledger.requests import Dispatch, cancelled_template, recordable

HASHES = ("operations", "ended_operations")


class Running(NamedTuple):
    revision: int
    """Of all operations together, since the bound for a host counts the moves of all."""
    operations: list[Operation]
    """Oldest first."""


def running(ledger: Ledger) -> Running:
    # The revision first: if a write comes between the two, it is the older.
    revision, records = ledger.read(
        ("HGET", ledger.key("revisions"), "operations"), ("HVALS", ledger.key("operations"))
    )
    return Running(unpack(revision) if revision else 0, _parsed(records))


def every(ledger: Ledger) -> list[Operation]:
    """Those that run and the latest that ended, oldest first."""
    still, ended = ledger.read(*(("HVALS", ledger.key(name)) for name in HASHES), durable=True)
    return list({each.operation_id: each for each in _parsed(still + ended)}.values())


def find(ledger: Ledger, operation_id: str) -> Operation | None:
    found = ledger.read(*(("HGET", ledger.key(h), operation_id) for h in HASHES), durable=True)
    return next(iter(_parsed(filter(None, found))), None)


def save(
    ledger: Ledger,
    revision: int,
    operations: Sequence[Operation],
    *,
    requests: Sequence[Request] = (),
    cancelled: Sequence[str] = (),
    change: Json | None = None,
) -> Dispatch | None:
    """The requests are those of the first operation. None if the revision has passed."""
    items = [recordable(each) | {"cause": operations[0].kind} for each in requests]
    args = {
        "revision": revision,
        "operations": list(map(storable, operations)),
        "requests": items,
        "cancelled": list(cancelled),
        "template": cancelled_template(ledger),
        "change": change,
    }
    if not (sent := ledger.run("operate", args)):
        return None
    if change:
        changes.announce(change)
    return Dispatch([item["body"] for item in items], sent)


def storable(operation: Operation) -> Json:
    """An operation as `put_operation` in the scripts takes it."""
    return {
        "operation_id": operation.operation_id,
        "record": operation.model_dump_json(),
        "ended": operation.state != "running",
    }


def _parsed(records: Iterable[bytes]) -> list[Operation]:
    found = (Operation.model_validate_json(unpack(raw)) for raw in records)
    return sorted(found, key=lambda each: (each.started, each.operation_id))
