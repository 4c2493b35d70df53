"""The ledger as lines of JSON, and back.

Hosts, pools, quotas, rules and the policy are written as the contract's records. Every other line
has a `saved` field that says what it is. Counters and groups follow from the allocations.
"""

import json
from collections.abc import Iterator, Sequence

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import Operation
from scheduler_worker.engine.state.allocation import POOL, PROJECT
from scheduler_worker.ledger import changes, failures, operations, site
from scheduler_worker.ledger.connection import ConflictError, Ledger, pack, unpack
from scheduler_worker.ledger.constants import FORMAT, OVERFLOW
from scheduler_worker.ledger.history import START, entry_order, split_outcome
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.scanning import keys_starting

HISTORY = ("event", "failure", "outcome", "change")
"""The kinds of line that depend on no other."""

_PAGE = 500
_DERIVED = ("revision", "preempted_by")
_STATUS = ("free", "reported", "penalised_until", "failed_boots", "cordon_source", "unhealthy")


def export(ledger: Ledger) -> Iterator[Json]:
    """Allocations and pending requests are those of one instant; history runs up to it."""
    snapshot = take_snapshot(ledger)
    hashes = snapshot.hashes
    yield {"saved": "format", "format": FORMAT}
    for field, text in sorted(hashes["site"].items()):
        yield {"kind": site.kind_and_name(field)[0], **json.loads(text)}
    for owner, text in sorted(hashes["definitions"].items()):
        record = json.loads(text)
        if layers := json.loads(hashes["layers"].get(owner, "{}")):
            record = layers["base"] | {"overrides": layers["overrides"]}
        yield _definition(owner, record, hashes["accounts"][owner])
    for owner, status in sorted(hashes["retired"].items()):
        yield {"saved": "retired", "owner": owner, "status": status}
    for owner, account in sorted(hashes["accounts"].items()):
        if status := {field: account[field] for field in _STATUS if field in account}:
            report = hashes["reports"].get(owner)
            yield {"saved": "status", "owner": owner, "status": status, "report": report}
    for name, allocation in sorted(snapshot.allocations.items()):
        kept = {field: value for field, value in allocation.items() if field not in _DERIVED}
        yield {"saved": "allocation", "instance_id": name, "allocation": kept}
    for request_id, pending in sorted(hashes["pending"].items(), key=lambda each: each[1]["order"]):
        kept = {k: v for k, v in pending.items() if k not in ("order", "place_in_line")}
        line = {"saved": "request", "request_id": request_id, "pending": kept}
        reservation = snapshot.reservations.get(request_id)
        yield line | {"reservation": reservation} if reservation else line
    kept_operations = (
        json.loads(text) for name in operations.HASHES for text in hashes[name].values()
    )
    for operation in sorted(kept_operations, key=lambda each: each["ended"] or ""):
        yield {"saved": "operation", "operation": operation}
    yield from _events(ledger, snapshot.seq)
    for entry, (event, why) in failures.until(ledger, snapshot.seq):
        yield {"saved": "failure", "entry": entry, "event": event, "why": why or None}
    yield from _outcomes(ledger, snapshot.seq)
    for change in changes.until(ledger, snapshot.now):
        yield {"saved": "change", "change": change}


def restore(ledger: Ledger, lines: Sequence[Json]) -> int:
    """Write checked lines whose owners exist. Returns how many the ledger did not have."""
    packed = [_prepared(line) for line in lines if line["saved"] != "format"]
    results = ledger.run_each("restore", packed)
    if "overflow" in results:
        name = packed[results.index("overflow")]["instance_id"]
        raise ConflictError(f"Cannot restore {name}: {OVERFLOW}")
    return sum(results)


def _prepared(line: Json) -> Json:
    if line["saved"] == "operation":
        return {"saved": "operation", **operations.storable(Operation(**line["operation"]))}
    if line["saved"] == "change":
        return {"saved": "change", **changes.restorable(line["change"])}
    return line | {field: _blob(line[field]) for field in ("event", "why") if field in line}


def _blob(value: Json | None) -> bytes:
    return b"" if value is None else pack(value)


def _definition(owner: str, record: Json, account: Json) -> Json:
    if owner.startswith(PROJECT):
        return {"kind": "quota", "project": owner.removeprefix(PROJECT), **record}
    if owner.startswith(POOL):
        return {"kind": "pool", **record}
    if "cordon" in account:
        return record | {"state": "cordoned", "cordon_reason": account["cordon"]}
    return record


def _events(ledger: Ledger, last_seq: int) -> Iterator[Json]:
    receipts, state = ledger.read(
        ("ZRANGE", ledger.key("unpublished"), 0, -1), ("GET", ledger.key("state"))
    )
    spans = [[entry_order(entry)[1] for entry in each.decode().split()] for each in receipts]
    unpublished = {number for first, last in spans for number in range(first, last + 1)}
    after = unpack(state).get("trimmed", START) if state else START
    if after != START:
        yield {"saved": "trimmed", "entry": after}
    key = ledger.key("events")
    while entries := ledger.read(("XRANGE", key, f"({after}", "+", "COUNT", _PAGE))[0]:
        for entry, (_, raw_event, _, why) in entries:
            after, event = entry.decode(), unpack(raw_event)
            if entry_order(after)[1] > last_seq:
                return
            yield {
                "saved": "event",
                "entry": after,
                "event": event,
                "why": unpack(why) if why else None,
                "instance_ids": [name for name in event["instance_ids"] if name],
                "unpublished": entry_order(after)[1] in unpublished,
            }


def _outcomes(ledger: Ledger, last_seq: int) -> Iterator[Json]:
    prefix = ledger.key("outcome:")
    for keys in keys_starting(ledger, prefix):
        for key, raw in zip(keys, ledger.read(("MGET", *keys))[0], strict=True):
            if raw and entry_order((outcome := split_outcome(raw)).entry)[1] <= last_seq:
                yield {
                    "saved": "outcome",
                    "request_id": key.decode().removeprefix(prefix),
                    "digest": outcome.digest,
                    "entry": outcome.entry,
                    "event": unpack(outcome.event),
                }
