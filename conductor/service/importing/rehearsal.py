"""An import applied to a copy of the cell: what it would write, and what that would change."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from conductor.files.import_data import ImportData
from conductor.service.importing.identity import Scope
from conductor.service.importing.instances import InstanceRehearsal
from conductor.service.importing.report import Report
from conductor.service.importing.site import rehearse_site
from scheduler_worker.contract import Host, Pool
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.patches import differences, merge_patch
from scheduler_worker.engine.analysis.breaches import broken_groups, overfull
from scheduler_worker.engine.analysis.violations import violations
from scheduler_worker.engine.state.allocation import HOST, POOL, PROJECT, footprint
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import definitions
from scheduler_worker.ledger.definitions import Definition, Revision, Stored, kind_and_name
from scheduler_worker.ledger.overrides import Layers
from scheduler_worker.ledger.renaming import renamed_host

Cordons = defaultdict[str | None, dict[str, str | None]]
"""By source, then by host: the reason, or None to uncordon."""


class Rehearsal:
    """Raises InvalidRequestError for a record that cannot be taken."""

    def __init__(
        self, data: ImportData, world: World, hashes: Mapping[str, dict[str, Any]], scope: Scope
    ) -> None:
        self.data, self.scope, self.report = data, scope, Report()
        self.revisions: list[Revision] = []
        self.cordons: Cordons = defaultdict(dict)
        self.new_cordons: dict[str, Json] = {}
        """By owner, those that new hosts start with."""
        self.removals: list[str] = []
        self._world, self._hashes, self._records = world, hashes, dict(_records(data))
        self._was = {HOST + new: HOST + old for old, new in scope.renames.items()}
        self.report.warn(*scope.warnings)

        self.site = rehearse_site(data, world, hashes["site"], scope.mode, self.report)
        old_hosts = {scope.renames.get(name, name) for name in world.fleet.hosts.names}
        self.instances = InstanceRehearsal(data, world, scope, self.report)
        absent = self._absent()
        self.instances.release(absent)
        with self.instances.following(scope.renames):
            self._define()
        self._cordon()
        self.instances.adopt(old_hosts)
        self._remove(absent)

        pools = {pool for host in data.hosts for pool in host.pools} - world.fleet.pools.rows.keys()
        self.report.warn(*(f"pool {p} is listed by a host, but not defined" for p in sorted(pools)))
        self.report.warn(*map(" ".join, (*overfull(world.fleet), *broken_groups(world))))
        for each in violations(world):
            self.report.warn_of("instance", each.instance_id, f"is against {each.rule}")

    def former(self, owner: str) -> str:
        """What it is in the ledger before the renames: nothing, if it takes a vacated name."""
        is_vacated = owner.startswith(HOST) and owner.removeprefix(HOST) in self.scope.renames
        return self._was.get(owner, "" if is_vacated else owner)

    def account(self, owner: str) -> Json:
        return dict(self._hashes["accounts"].get(self.former(owner), {}))

    def revise(self, owner: str, old: Layers | None) -> Layers:
        return self._layers(owner, self._records[owner].to_json(), old)

    def _layers(self, owner: str, record: Json, old: Layers | None) -> Layers:
        if old is None and owner.startswith(HOST):
            return Layers(record, self.data.overrides.get(record["name"], {}))
        if old and self.scope.mode == "merge":
            return Layers(merge_patch(record, old.base), old.overrides)
        return definitions.redefined(old, record)

    def _define(self) -> None:
        is_in_use = bool(self._hashes["definitions"])
        for owner, record in self._records.items():
            kind, name = kind_and_name(owner)
            former = self.former(owner)
            before = Stored(*(self._hashes[h].get(former, "") for h in ("definitions", "layers")))
            if is_renamed := owner in self._was:
                before = renamed_host(before, name)
                self.report.change("renamed", kind, former.removeprefix(HOST), note=f"to {name}")
            layers = self._layers(owner, given := record.to_json(), before.layers)
            # The attribute `host` must be checked again, since a host may have kept an older name.
            is_valid = layers.base is given and "host" not in given.get("attributes", ())
            revision = Revision(owner, before, layers, record if is_valid else None)
            self.report.counts[kind]["changed" if is_renamed else revision.verdict] += 1
            if is_renamed or revision.before != revision.after:
                self.revisions.append(revision)
            if revision.verdict == "created":
                self._note_new(revision, is_in_use)
            else:
                self._note_redefined(revision)

        records = [revision.record for revision in self.revisions]
        hosts: dict[str, Host | None] = dict.fromkeys(self.scope.renames)
        hosts |= {each.name: each for each in records if isinstance(each, Host)}
        self._world.fleet.define(hosts, {p.name: p for p in records if isinstance(p, Pool)})
        self._world.fleet.tick(self._world.fleet.now)

    def _note_new(self, revision: Revision, is_in_use: bool) -> None:
        kind, name = kind_and_name(revision.owner)
        if self.scope.mode == "merge" and kind == "host" and not revision.layers.base["inventory"]:
            raise InvalidRequestError(f"host {name}: is not known, and is given no resources")
        if retired := self._hashes["retired"].get(revision.owner):
            note = f"it was removed at {timestamp(retired['time'])}"
            note += ", and comes back cordoned" if "cordon" in retired else ""
            self.report.change("created", kind, name, note=note)
        elif is_in_use:
            # A quota that was lifted leaves no trace, so any new one may be its return.
            fields = revision.fields if kind == "quota" else ()
            self.report.change("created", kind, name, fields, destructive=kind == "quota")

    def _note_redefined(self, revision: Revision) -> None:
        kind, name = kind_and_name(revision.owner)
        if revision.verdict == "changed":
            loses = any(each["before"] is not None for each in revision.fields)
            self.report.change("changed", kind, name, revision.fields, destructive=loses)
        if revision.layers.overrides or self.scope.mode == "merge":
            given, result = self._records[revision.owner].to_json(), revision.after.definition
            overridden = differences(revision.layers.base, json.loads(result))
            by_operator = {each["field"] for each in overridden}
            for each in differences(given, json.loads(result)):
                if each["before"] is not None and each["field"] != "source":
                    why = (
                        "an operator set it"
                        if each["field"] in by_operator
                        else "--merge only adds"
                    )
                    self.report.warn_of(kind, name, f"{each['field']} stays as it is, since {why}")

    def _cordon(self) -> None:
        if unknown := self.data.cordons.keys() - self._world.fleet.hosts.rows.keys():
            raise InvalidRequestError(f"cordons: there is no host {min(unknown)}")
        self._world.set_cordoned(self.data.cordons, True)
        # In a cell's own export, a line of its own says whose a cordon is.
        sources = {host.name: host.source for host in self.data.hosts if not self.data.saved}
        for name in dict.fromkeys([*sources, *self.data.cordons]):
            account, reason = self.account(HOST + name), self.data.cordons.get(name)
            source = sources.get(name)
            is_own = source and "cordon" in account and account.get("cordon_source") == source
            if reason is None:
                if is_own and self.scope.mode == "sync":
                    self._set_cordon(name, None, source)
                elif is_own:
                    advice = f"is back in service in {source}; --sync would lift its cordon"
                    self.report.warn_of("host", name, advice)
            elif not account:
                self.new_cordons[HOST + name] = {"cordon": reason, "cordon_source": source}
            elif "cordon" not in account or (is_own and account["cordon"] != reason):
                self._set_cordon(name, reason, source)

    def _set_cordon(self, host: str, reason: str | None, source: str | None) -> None:
        self.cordons[source][host] = reason
        action = "uncordoned" if reason is None else "cordoned"
        self.report.change(action, "host", host, note=reason or "")

    def _absent(self) -> dict[str, str]:
        """The hosts and pools that their source no longer has, each with that source."""
        present = {self.former(owner) for owner in self._records}
        return {
            owner: source
            for owner, (source, _) in sorted(self.scope.keys.items())
            if source
            and source in self.scope.sources.get(kind_and_name(owner)[0], ())
            and owner not in present
        }

    def _remove(self, absent: Mapping[str, str]) -> None:
        held = self._world.instances.values() if absent else ()
        in_use = {owner for allocation in held for owner in footprint(allocation)}
        for owner, source in absent.items():
            kind, name = kind_and_name(owner)
            if self.scope.mode != "sync":
                advice = f"is not in this export of {source}; --sync would remove it"
                self.report.warn_of(kind, name, advice)
            elif owner not in in_use:
                self.removals.append(owner)
                self.report.change("removed", kind, name, note=f"gone from {source}")
            else:
                self.report.warn_of(kind, name, f"is gone from {source}, but VMs are charged to it")
                if kind == "host" and "cordon" not in self.account(owner):
                    self._set_cordon(name, f"gone from {source}", source)


def _records(data: ImportData) -> Iterator[tuple[str, Definition]]:
    yield from ((POOL + pool.name, pool) for pool in data.pools)
    yield from ((PROJECT + project, quota) for project, quota in data.quotas.items())
    yield from ((HOST + host.name, host) for host in data.hosts)
