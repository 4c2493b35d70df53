"""Hosts, pools and quotas: defined, edited, read back, cordoned, heard from and removed."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence

from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import INSTANCES, Json, from_milli, to_milli
from scheduler_worker.contract.hosts import Heartbeat, Host, Pool
from scheduler_worker.contract.patches import leaves
from scheduler_worker.engine.state.allocation import (
    BUILDS,
    HOST,
    ONE,
    PROJECT,
    Account,
    fresh_until,
)
from scheduler_worker.ledger import changes, definitions
from scheduler_worker.ledger.changes import ANONYMOUS
from scheduler_worker.ledger.connection import ConflictError, Ledger, NotFoundError
from scheduler_worker.ledger.definitions import Definition, Revision, kind_and_name, spoken
from scheduler_worker.ledger.overrides import Layers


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
    answer = ledger.run("remove", {"owners": owners, "change": change})
    changes.announce(change, answer["removed"])
    return list(answer["in_use"])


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
    """All or none. The change is recorded with the names of the hosts that it altered."""
    hosts = [{"name": name, "reason": reason} for name, reason in reasons.items()]
    args = {"hosts": hosts, "keep_reason": keep_reason, "source": source, "change": change}
    answer = ledger.run("cordon", args)
    if "unknown" in answer:
        raise NotFoundError(f"There is no host {answer['unknown']}")
    changes.announce(change, answer["changed"])


def heartbeats(ledger: Ledger, beats: Sequence[tuple[str, Heartbeat]]) -> list[bool]:
    """Record reports by owner. False for an owner that does not exist."""
    items = [
        {
            "owner": owner,
            "free": beat.free and {name: to_milli(amount) for name, amount in beat.free.items()},
            "instances": beat.instances,
        }
        for owner, beat in beats
    ]
    return ledger.run_each("heartbeat", items, durable=False)


def read(ledger: Ledger, owner: str) -> Json:
    found = read_all(ledger, [owner])
    if not found:
        raise NotFoundError(f"There is no {spoken(owner)}")
    return found[0]


def page(ledger: Ledger, kind: str, after: str | None, limit: int) -> tuple[list[Json], str | None]:
    """Owners of one kind (HOST, POOL or PROJECT) in name order, and the name to go on after."""
    span = (f"({kind}{after or ''}", f"({kind[:-1]}0")  # "0" is the character after the slash
    command = ("ZRANGE", ledger.key("owners"), *span, "BYLEX", "LIMIT", 0, limit + 1)
    owners = [owner.decode() for owner in ledger.read(command)[0]]
    last = owners[limit - 1].removeprefix(kind) if len(owners) > limit else None
    return read_all(ledger, owners[:limit]), last


def read_all(ledger: Ledger, owners: list[str]) -> list[Json]:
    stored, accounts = definitions.stored(ledger, owners), ledger.fields("accounts", owners)
    now = ledger.now()
    return [
        _view(owner, each.definition, account, now)
        | ({"overrides": each.overrides} if owner.startswith(HOST) else {})
        for owner, each, account in zip(owners, stored, accounts, strict=True)
        if each.definition and account
    ]


def _view(owner: str, definition: str, account: Account, now: int) -> Json:
    used = dict(account.get("used", {}))
    if owner.startswith(PROJECT):
        limits = json.loads(definition)["limits"]
        usage = _amounts(dict.fromkeys(limits, 0) | used)
        return {"project": owner.removeprefix(PROJECT), "limits": limits, "used": usage}

    instances, builds = used.pop(INSTANCES, 0) // ONE, used.pop(BUILDS, 0) // ONE
    record = (Host if owner.startswith(HOST) else Pool).model_validate_json(definition)
    capacity = {resource: each.capacity_milli for resource, each in record.inventory.items()}
    view = record.model_dump(mode="json", exclude={"inventory"}) | {
        "inventory": {
            r: each.model_dump(exclude_none=True) for r, each in record.inventory.items()
        },
        "capacity": _amounts(capacity),
        "used": _amounts(dict.fromkeys(capacity, 0) | used),
        "free": _amounts(account.get("free", {})),
    }
    if not owner.startswith(HOST):
        return view
    stale, penalty = (fresh_until(account) or now) < now, account.get("penalised_until", 0)
    return view | {
        "state": "cordoned" if "cordon" in account else "stale" if stale else "ready",
        "cordon_reason": account.get("cordon"),
        "last_heartbeat": timestamp(account["reported"]) if "reported" in account else None,
        "penalised_until": timestamp(penalty) if penalty > now else None,
        "instances": instances,
        "builds": builds,
    }


def _amounts(milli: dict[str, int]) -> Json:
    return {resource: from_milli(amount) for resource, amount in milli.items()}
