"""Hosts, pools and quotas: defined, read back, cordoned, heard from and removed."""

import json
from collections.abc import Mapping, Sequence

from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import INSTANCES, Json, from_milli, to_milli
from scheduler_worker.contract.hosts import Heartbeat, Host, Pool, Quota
from scheduler_worker.engine.state.allocation import (
    BUILDS,
    HOST,
    ONE,
    PROJECT,
    Account,
    fresh_until,
)
from scheduler_worker.engine.state.matching import domain_name
from scheduler_worker.ledger.connection import ConflictError, Ledger, NotFoundError

Definition = Host | Pool | Quota


def spoken(owner: str) -> str:
    """An owner as a message names it."""
    return owner.replace(PROJECT, "quota for ", 1).replace("/", " ", 1)


def define(
    ledger: Ledger,
    definitions: Mapping[str, Definition],
    *,
    cordons: Mapping[str, str] | None = None,
    dry_run: bool = False,
) -> list[str]:
    """Write definitions by owner, all or none: each is `created`, `changed` or `unchanged`.

    A new host that is among the `cordons` starts so, and is never open to a claim.
    """
    items = [_item(owner, record, cordons or {}) for owner, record in definitions.items()]
    answer = ledger.run("define", {"owners": items, "dry_run": dry_run})
    if "conflict" in answer:
        raise ConflictError(f"Cannot redefine {spoken(answer['owner'])}: {answer['conflict']}")
    results: list[str] = answer["results"]
    return results


def remove(ledger: Ledger, owner: str) -> None:
    if not ledger.run("remove", {"owner": owner, "may_be_used": owner.startswith(PROJECT)}):
        raise ConflictError(f"Cannot delete {spoken(owner)}: VMs are charged to it")


def cordon(ledger: Ledger, host: str, reason: str | None, *, keep_reason: bool = False) -> None:
    """A reason of None uncordons."""
    args = {"owner": HOST + host, "reason": reason, "keep_reason": keep_reason}
    if not ledger.run("cordon", args):
        raise NotFoundError(f"There is no host {host}")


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
    known: list[bool] = ledger.run("heartbeat", {"beats": items}, durable=False)
    return known


def read(ledger: Ledger, owner: str) -> Json:
    found = _read(ledger, [owner])
    if not found:
        raise NotFoundError(f"There is no {spoken(owner)}")
    return found[0]


def page(ledger: Ledger, kind: str, after: str | None, limit: int) -> tuple[list[Json], str | None]:
    """Owners of one kind (HOST, POOL or PROJECT) in name order, and the name to go on after."""
    span = (f"({kind}{after or ''}", f"({kind[:-1]}0")  # "0" is the character after the slash
    command = ("ZRANGE", ledger.key("owners"), *span, "BYLEX", "LIMIT", 0, limit + 1)
    owners = [owner.decode() for owner in ledger.read(command)[0]]
    last = owners[limit - 1].removeprefix(kind) if len(owners) > limit else None
    return _read(ledger, owners[:limit]), last


def _item(owner: str, record: Definition, cordons: Mapping[str, str]) -> Json:
    item: Json = {"owner": owner, "definition": json.dumps(record.to_json(), sort_keys=True)}
    if isinstance(record, Quota):
        return item | {"limits": {r: to_milli(most) for r, most in record.limits.items()} or None}
    stock = record.inventory.items()
    item["limits"] = {r: each.capacity_milli for r, each in stock if each.enforced} or None
    item["min_free"] = {r: to_milli(each.min_free) for r, each in stock if each.min_free} or None
    if isinstance(record, Host):
        item["heartbeat_ms"] = record.heartbeat_s and max(1, round(record.heartbeat_s * 1000))
        item["cordon"] = cordons.get(record.name)
        attributes = {**record.attributes, "host": record.name}
        item["domains"] = {name: domain_name(name, value) for name, value in attributes.items()}
    return item


def _read(ledger: Ledger, owners: list[str]) -> list[Json]:
    definitions, accounts = ledger.fields("definitions", owners), ledger.fields("accounts", owners)
    now = ledger.now()
    return [
        _view(owner, definition, account, now)
        for owner, definition, account in zip(owners, definitions, accounts, strict=True)
        if definition and account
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
