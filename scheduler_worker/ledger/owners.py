"""Hosts, pools and quotas: defined, edited, read back, cordoned, heard from and removed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler_worker.contract.fields import Json, to_milli
from scheduler_worker.contract.hosts import Heartbeat
from scheduler_worker.contract.patches import leaves
from scheduler_worker.engine.state.allocation import (
    HOST,
    Account,
)
from scheduler_worker.ledger import changes, definitions
from scheduler_worker.ledger.changes import ANONYMOUS
from scheduler_worker.ledger.connection import ConflictError, Ledger, NotFoundError
from scheduler_worker.ledger.definitions import Definition, Revision, Stored, kind_and_name, spoken
from scheduler_worker.ledger.history import event_template
from scheduler_worker.ledger.overrides import Layers

_PAGE = 5000


class Owner(NamedTuple):
    """A host, pool or quota as it is stored, at the time `now`."""

    key: str
    stored: Stored
    account: Account
    now: int


def define(ledger: Ledger, records: Mapping[str, Definition], by: str = ANONYMOUS) -> None:
    """Write definitions by owner, all or none. What an operator has set on a host stays."""
    definitions.revise(
        ledger,
        list(records),
        lambda owner, old: definitions.redefined(old, records[owner].to_json()),
        definitions.one_by_one(by),
    )


def override(
    ledger: Ledger, host: str, edit: Callable[[Layers], Layers], action: str, by: str
) -> None:
    """Change what an operator has set on a host."""

    def revise(owner: str, old: Layers | None) -> Layers:
        if old is None:
            raise NotFoundError(f"There is no host {host}")
        return edit(old)

    def record(revisions: list[Revision]) -> Iterator[Json]:
        [done] = revisions
        if done.before != done.after:
            # A field may change hands and keep its value.
            held = ", ".join(field for field, _ in leaves(done.layers.overrides)) or "none"
            note = "" if done.fields else f"no value changed; overrides: {held}"
            yield changes.entry(by, action, "host", [host], done.fields, note)

    definitions.revise(ledger, [HOST + host], revise, record)


def remove(ledger: Ledger, owner: str, by: str = ANONYMOUS) -> None:
    if remove_all(ledger, [owner], changes.entry(by, "removed", kind_and_name(owner)[0])):
        raise ConflictError(f"Cannot delete {spoken(owner)}: VMs are charged to it")


def remove_all(ledger: Ledger, owners: Sequence[str], change: Json) -> list[str]:
    """Remove owners of one kind. Returns those that stay, because they are in use."""
    in_use = []
    args = {"change": change, "event": event_template(ledger)}
    for answer in ledger.run_batch("remove", owners, args):
        changes.announce(change, answer["removed"])
        in_use += answer["in_use"]
    return in_use


def cordon(
    ledger: Ledger, host: str, reason: str | None, by: str = ANONYMOUS, *, keep_reason: bool = False
) -> None:
    """A reason of None uncordons."""
    action = "uncordoned" if reason is None else "cordoned"
    change = changes.entry(by, action, "host", note=reason or "")
    cordon_all(ledger, {host: reason}, change, keep_reason=keep_reason)


def cordon_all(
    ledger: Ledger,
    reasons: Mapping[str, str | None],
    change: Json,
    *,
    keep_reason: bool = False,
    source: str | None = None,
) -> None:
    """None changes if one is unknown. The change is recorded with the names of those altered."""
    hosts = [{"name": name, "reason": reason} for name, reason in reasons.items()]
    for part in (list(reasons)[start : start + _PAGE] for start in range(0, len(hosts), _PAGE)):
        known = ledger.read(("ZMSCORE", ledger.key("owners"), *(HOST + name for name in part)))[0]
        if None in known:
            raise NotFoundError(f"There is no host {part[known.index(None)]}")
    args = {"keep_reason": keep_reason, "source": source, "change": change}
    for answer in ledger.run_batch("cordon", hosts, args | {"event": event_template(ledger)}):
        changes.announce(change, answer["changed"])


def heartbeats(ledger: Ledger, beats: Sequence[tuple[str, Heartbeat]]) -> list[bool]:
    """Record reports by owner. False for an owner that does not exist."""
    items = [
        {
            "owner": owner,
            "free": beat.free and {name: to_milli(amount) for name, amount in beat.free.items()},
            "instances": beat.instances,
            "unhealthy": None if beat.healthy else beat.reason,
        }
        for owner, beat in beats
    ]
    return ledger.run_each("heartbeat", items, {"event": event_template(ledger)}, durable=False)


def announce_silent(ledger: Ledger, limit: int) -> list[str]:
    """Make the events for hosts that have fallen silent, and return their names."""
    args = {"limit": limit, "event": event_template(ledger)}
    return list(ledger.run("watch_hosts", args, durable=False))


def read(ledger: Ledger, owner: str) -> Owner:
    found = read_all(ledger, [owner])
    if not found:
        raise NotFoundError(f"There is no {spoken(owner)}")
    return found[0]


def page(
    ledger: Ledger, kind: str, after: str | None, limit: int
) -> tuple[list[Owner], str | None]:
    """Owners of one kind (HOST, POOL or PROJECT) in name order, and the name to go on after."""
    span = (f"({kind}{after or ''}", f"({kind[:-1]}0")  # "0" is the character after the slash
    command = ("ZRANGE", ledger.key("owners"), *span, "BYLEX", "LIMIT", 0, limit + 1)
    owners = [owner.decode() for owner in ledger.read(command)[0]]
    last = owners[limit - 1].removeprefix(kind) if len(owners) > limit else None
    return read_all(ledger, owners[:limit]), last


def read_all(ledger: Ledger, owners: list[str]) -> list[Owner]:
    stored, accounts = definitions.stored(ledger, owners), ledger.fields("accounts", owners)
    now = ledger.now()
    return [
        Owner(owner, each, account, now)
        for owner, each, account in zip(owners, stored, accounts, strict=True)
        if each.definition and account
    ]
