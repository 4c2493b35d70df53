"""The failures, which outlive the events. `lua/lib/failures.lua` says how they are listed."""

from collections.abc import Iterator
from itertools import islice

from scheduler_worker.ledger.connection import Ledger, unpack
from scheduler_worker.ledger.history import Entry, entry_order

_MEMBERS_AT_ONCE = 2000
_MOST_SEARCHED = 200_000
_RECORDS_AT_ONCE = 32
"""A record may be large, and Redis serves nobody else while it copies them."""
END_OF_TIME = 10**15 - 1


def page(
    ledger: Ledger,
    after: str | None,
    limit: int,
    *,
    name: str | None = None,
    project: str | None = None,
    reason: str | None = None,
    since_ms: int = 0,
    until_ms: int = END_OF_TIME,
) -> tuple[dict[str, Entry], str | None]:
    """By entry, newest first, and the entry to go on after. `name` is a request's or a VM's."""
    term = f"id/{name}" if name else f"project/{project}" if project else "all"
    before = min(_field(f"{max(until_ms, 0)}-0"), _field(after or f"{END_OF_TIME}-0"))
    listed = _listed(ledger, term, before, _field(f"{max(since_ms, 0)}-0"))
    fields: list[str] = []
    last = None
    for searched, (field, its_reason, its_project) in enumerate(listed, 1):
        if reason in (None, its_reason) and project in (None, its_project):
            if len(fields) == limit:
                last = fields[-1]
                break
            fields.append(field)
        if searched == _MOST_SEARCHED:
            last = field
            break
    return dict(_records(ledger, iter(fields))), last and _entry(last)


def until(ledger: Ledger, last_seq: int) -> Iterator[tuple[str, Entry]]:
    """Every failure up to this number of the ledger's counter, newest first."""
    listed = _listed(ledger, "all", _field(f"{END_OF_TIME}-0"), "")
    return _records(ledger, (field for field, _, _ in listed if entry_order(field)[1] <= last_seq))


def trim(ledger: Ledger) -> bool:
    """Drop some of those that are too old or too many. Returns whether there may be more."""
    settings = ledger.settings
    args = {
        "retention_ms": round(max(settings.failure_retention_s, settings.retention_s) * 1000),
        "max_bytes": round(settings.max_failures_mb * 2**20),
    }
    return bool(ledger.run("trim_failures", args, durable=False))


def _listed(ledger: Ledger, term: str, before: str, first: str) -> Iterator[list[str]]:
    """The field, reason and project of each failure under a term, newest first."""
    while True:
        span = (f"({term}/{before}", f"[{term}/{first}", "BYLEX", "REV")
        command = ("ZRANGE", ledger.key("failure_index"), *span, "LIMIT", 0, _MEMBERS_AT_ONCE)
        members = [each.decode().split("/")[-3:] for each in ledger.read(command)[0]]
        yield from members
        if len(members) < _MEMBERS_AT_ONCE:
            return
        before = members[-1][0]


def _records(ledger: Ledger, fields: Iterator[str]) -> Iterator[tuple[str, Entry]]:
    while part := list(islice(fields, _RECORDS_AT_ONCE)):
        found = ledger.read(("HMGET", ledger.key("failures"), *part), durable=True)[0]
        for field, raw in zip(part, found, strict=True):
            if raw:
                yield _entry(field), Entry(*unpack(raw))


def _field(entry: str) -> str:
    return "{:015}-{:016}".format(*entry_order(entry))


def _entry(field: str) -> str:
    return "{}-{}".format(*entry_order(field))
