"""Whose each record of an import is, and which host in the ledger it is, whatever its name."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from conductor.files.import_data import ImportData, Mode
from scheduler_worker.contract import Adoption, Host, Pool
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.engine.state.allocation import HOST, POOL
from scheduler_worker.ledger.definitions import spoken
from scheduler_worker.ledger.maintenance.snapshot import Snapshot

Key = tuple[str | None, str | None]
"""A source, and an ID in it."""
R = TypeVar("R", Host, Pool, Adoption)

OWN_FILES = "files"
"""The source of records that name none."""


@dataclass
class Scope:
    """What an import may touch besides its own records."""

    mode: Mode = "replace"
    sources: dict[str, set[str]] = field(default_factory=dict)
    """By kind of record, the sources of which the import is taken to have all."""
    keys: dict[str, Key] = field(default_factory=dict)
    """Of the ledger's hosts and pools, by owner."""
    renames: dict[str, str] = field(default_factory=dict)
    """The new name of a host in the ledger, by its old one."""
    warnings: list[str] = field(default_factory=list)


def identify(
    data: ImportData, snapshot: Snapshot, mode: Mode, source: str | None
) -> tuple[ImportData, Scope]:
    """The import with every record's source, and with its hosts named as they will be here."""
    scope = Scope(mode)
    if data.saved:
        if mode == "sync" or source:
            raise InvalidRequestError("A cell's own export takes neither --sync nor --source")
        return data, scope
    for owner, text in snapshot.hashes["definitions"].items():
        record = json.loads(text)
        scope.keys[owner] = record.get("source"), record.get("source_id")

    if not source and (doubtful := _doubtful_source(data.hosts, scope.keys)):
        doubt = (
            f"The hosts' IDs in {doubtful} belong to other hosts too. If this is another cloud, "
            f"name it with --source; if they were all renamed, say --source {doubtful}"
        )
        if mode == "sync":
            raise InvalidRequestError(doubt)
        scope.warnings.append(f"{doubt}. Until then they are known by name")
        data = _anonymous(data, doubtful)

    # A cloud's export is all of that cloud. A table of hosts says nothing of VMs.
    clouds = {source or host.source for host in data.hosts if host.source}
    for kind, records in (("host", data.hosts), ("pool", data.pools), ("instance", data.instances)):
        named = {source or each.source or OWN_FILES for each in records}
        scope.sources[kind] = clouds | named if mode == "sync" else clouds

    def owned(record: R, is_new: bool) -> R:
        is_ours = is_new or mode == "sync" or getattr(record, "source_id", None)
        whose = source or record.source or (OWN_FILES if is_ours else None)
        return record if whose == record.source else record.model_copy(update={"source": whose})

    data = data.model_copy(
        update={
            "hosts": [owned(host, HOST + host.name not in scope.keys) for host in data.hosts],
            "pools": [owned(pool, POOL + pool.name not in scope.keys) for pool in data.pools],
            "instances": [
                owned(vm, vm.instance_id not in snapshot.allocations) for vm in data.instances
            ],
            "ended": {name: source or whose for name, whose in data.ended.items()},
        }
    )
    data = _follow_ids(data, scope)
    if mode == "sync":
        _check_ours(data, scope)
    return data, scope


def _key(host: Host) -> Key:
    return host.source, host.source_id


def _known_names(hosts: list[Host], keys: Mapping[str, Key]) -> dict[str, str]:
    """By its name in the import, the name in the ledger of each host that is known by its ID."""
    by_key = {key: owner.removeprefix(HOST) for owner, key in keys.items() if key[1]}
    return {
        host.name: host.name if keys.get(HOST + host.name) == _key(host) else by_key[_key(host)]
        for host in hosts
        if _key(host) in by_key
    }


def _doubtful_source(hosts: list[Host], keys: Mapping[str, Key]) -> str | None:
    """Every OpenNebula numbers its hosts from 0, so a second one looks like a renaming of all."""
    numbered = [host for host in hosts if host.source and (host.source_id or "").isdigit()]
    known = _known_names(numbered, keys)
    all_renamed = len(known) > 1 and all(name != old for name, old in known.items())
    repeated = len(set(map(_key, numbered))) < len(numbered)
    return numbered[0].source if all_renamed or repeated else None


def _anonymous(data: ImportData, source: str) -> ImportData:
    def cleared(records: list[R], *fields: str) -> list[R]:
        blank: dict[str, Any] = dict.fromkeys(("source", *fields))
        return [
            each.model_copy(update=blank) if each.source == source else each for each in records
        ]

    return data.model_copy(
        update={
            "hosts": cleared(data.hosts, "source_id"),
            "pools": cleared(data.pools),
            "instances": cleared(data.instances),
            "ended": {name: whose for name, whose in data.ended.items() if whose != source},
        }
    )


def _follow_ids(data: ImportData, scope: Scope) -> ImportData:
    for (whose, source_id), count in Counter(map(_key, data.hosts)).items():
        if source_id and count > 1:
            raise InvalidRequestError(f"{count} hosts have the ID {source_id} in {whose}")
    moved = {name: old for name, old in _known_names(data.hosts, scope.keys).items() if name != old}
    vacated, staying = set(moved.values()), {}
    for name, old in moved.items():
        if scope.mode == "merge" or (HOST + name in scope.keys and name not in vacated):
            why = (
                "--merge renames nothing" if scope.mode == "merge" else "another host has that name"
            )
            scope.warnings.append(f"host {old} is called {name} in its source, but {why}")
            staying[name] = old
        else:
            scope.renames[old] = name
    data = _with_names(data, staying) if staying else data
    for name, count in Counter(host.name for host in data.hosts).items():
        if count > 1:
            raise InvalidRequestError(f"{count} hosts would be named {name}")
    return data


def _with_names(data: ImportData, names: Mapping[str, str]) -> ImportData:
    def renamed(record: R, attribute: str) -> R:
        name = getattr(record, attribute)
        return record.model_copy(update={attribute: names.get(name, name)})

    by_host = {
        part: {names.get(name, name): value for name, value in getattr(data, part).items()}
        for part in ("cordons", "overrides", "host_usage")
    }
    hosts = [renamed(host, "name") for host in data.hosts]
    instances = [renamed(vm, "host") for vm in data.instances]
    return data.model_copy(update={"hosts": hosts, "instances": instances, **by_host})


def _check_ours(data: ImportData, scope: Scope) -> None:
    """A host whose name and ID are both the same is ours, though its source is given a new name."""
    incoming = {HOST + h.name: _key(h) for h in data.hosts if h.name not in scope.renames}
    relabelled = set()
    for owner, (whose, source_id) in (
        incoming | {POOL + pool.name: (pool.source, None) for pool in data.pools}
    ).items():
        other, other_id = scope.keys.get(owner, (None, None))
        if source_id and source_id == other_id:
            relabelled.add(other)
        elif other not in (None, whose, *relabelled):
            raise InvalidRequestError(
                f"{spoken(owner)} comes from {other}, and --sync of {whose} may not touch it. "
                "An import without --sync would take it over"
            )
