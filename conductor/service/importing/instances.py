"""The part of a rehearsal that is about VMs, and about the usage that they do not explain."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from conductor.files.import_data import ImportData
from conductor.service import adopting
from conductor.service.importing.identity import Scope
from conductor.service.importing.report import Report
from scheduler_worker.contract import Adoption
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.patches import differences
from scheduler_worker.engine.placement.adoption import filler_ids, is_filler
from scheduler_worker.engine.placement.demands import check_group_rules
from scheduler_worker.engine.state.allocation import (
    HOST,
    POOL,
    Allocation,
    footprint,
    pools_of,
    resources_of,
    sites,
)
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.definitions import spoken
from scheduler_worker.ledger.renaming import on_renamed_hosts

_PROGRESS = ("site", "target", "expires", "tried", "revision", "since", "running", "settled")


class InstanceRehearsal:
    def __init__(self, data: ImportData, world: World, scope: Scope, report: Report) -> None:
        if not all(vm.instance_id for vm in data.instances):
            raise InvalidRequestError("instances: each needs its instance_id")
        self._data, self._world, self._scope, self._report = data, world, scope, report
        self._vms = {str(vm.instance_id): vm for vm in data.instances}
        self.releases: dict[str, Allocation] = {}
        self.adoptions: dict[str, Adoption] = {}
        """Those that write something."""
        self.usage = {HOST + name: amounts for name, amounts in data.host_usage.items()}
        self.usage |= {POOL + name: amounts for name, amounts in data.pool_usage.items()}
        self.filler_ids: dict[str, str] = {}

    def release(self, absent_owners: Collection[str]) -> None:
        """Free what the source says has ended and, to sync, what it no longer lists."""
        for name, old in sorted(self._world.instances.items()):
            if name in self._vms or not (why := self._why_gone(name, old, absent_owners)):
                continue
            if adopting.is_under_way(old):
                self._report.warn_of("instance", name, f"{why}, but is held or moving, so it stays")
            else:
                self.releases[name] = old
                self._world.set(name, None)
                note = f"{why}; it was on {old['site']['host'] or 'a pool'}"
                kind = "usage" if is_filler(old) else "instance"
                self._report.change("released", kind, name, note=note)

    @contextmanager
    def following(self, renames: Mapping[str, str]) -> Iterator[None]:
        """Lift the VMs off hosts while those are renamed."""
        lifted = {
            name: allocation
            for name, allocation in self._world.instances.items()
            if any(site["host"] in renames for site in sites(allocation))
        }
        for name in lifted:
            self._world.set(name, None)
        yield
        for name, allocation in lifted.items():
            self._world.set(name, on_renamed_hosts(allocation, renames))

    def adopt(self, old_hosts: Collection[str]) -> None:
        world, counts = self._world, self._report.counts["instance"]
        for line in self._data.saved:
            if line["saved"] == "allocation":
                name, old = line["instance_id"], world.instances.get(line["instance_id"])
                counts[self._restore(name, line["allocation"])] += 1
                self._note(name, old, old_hosts)
        for name, vm in self._vms.items():
            old = world.instances.get(name)
            try:
                verdict, new = adopting.plan_adoption(name, vm, world, self._scope.mode)
            except InvalidRequestError as error:
                raise InvalidRequestError(f"instance {name}: {error}") from None
            counts[verdict] += 1
            if new is not old:
                self.adoptions[name] = vm
                world.set(name, new)
            if old and verdict == "kept":
                self._report.warn(
                    f"instance {name} stays as {_whose(old)}, on {old['site']['host']}"
                )
            elif verdict != "unchanged":
                self._note(name, old, old_hosts)

        self.filler_ids = filler_ids(self.usage, world)
        for owner, name in self.filler_ids.items():
            old = world.instances.get(name)
            new = adopting.plan_filler(name, owner, self.usage[owner], world)[1]
            if new is not old:
                world.set(name, new)
                if old or (new and new["site"]["host"] in old_hosts):
                    fields = differences(_amounts(old), _amounts(new))
                    self._report.change("changed", "usage", name, fields, destructive=False)

    def _why_gone(self, name: str, old: Allocation, absent_owners: Collection[str]) -> str | None:
        mode, source = self._scope.mode, old.get("source")
        if is_filler(old):
            is_gone = mode == "sync" and any(owner in absent_owners for owner in footprint(old))
            return "its host or pool is gone" if is_gone else None
        whose = self._data.ended.get(name) if mode != "merge" else None
        # A VM that was placed here may still be pending in its source.
        if whose and (source == whose or (source is None and "claim" not in old["site"])):
            return f"ended in {whose}"
        if source not in self._scope.sources.get("instance", ()):
            return None
        if mode == "sync":
            return f"gone from {source}"
        advice = f"is not in this export of {source}, and stays charged; --sync would free it"
        self._report.warn_of("instance", name, advice)
        return None

    def _restore(self, name: str, allocation: Any) -> str:
        world = self._world
        if name in world.instances:
            return "unchanged" if world.instances[name]["site"] == allocation["site"] else "kept"
        for owner in footprint(allocation):
            table = world.fleet.table_of(owner)
            if table is not None and owner.partition("/")[2] not in table.rows:
                raise InvalidRequestError(f"instance {name}: there is no {spoken(owner)}")
        check_group_rules(allocation["project"], allocation.get("groups", ()), world)
        world.set(name, allocation)
        return "created"

    def _note(self, name: str, old: Allocation | None, old_hosts: Collection[str]) -> None:
        new = self._world.instances[name]
        host = new["site"]["host"]
        if old and old is not new:
            fields = differences(_described(old), _described(new))
            self._report.change("changed", "instance", name, fields)
        elif old is None and old_hosts:
            # A release leaves no trace, so any new VM on a known host may be a released one.
            is_known = host in old_hosts
            self._report.change("created", "instance", name, (), f"on {host}", destructive=is_known)


def _whose(old: Allocation) -> str:
    return "the scheduler placed it" if "claim" in sites(old)[-1] else "the ledger has it"


def _amounts(allocation: Allocation | None) -> Json:
    held = resources_of(allocation["site"]) if allocation else {}
    return {"resources": {resource: from_milli(amount) for resource, amount in held.items()}}


def _described(allocation: Allocation) -> Json:
    """In the terms of an adoption."""
    rest: Json = {key: value for key, value in allocation.items() if key not in _PROGRESS}
    rules, site = json.loads(rest.pop("rules", "{}")), allocation["site"]
    rest["groups"] = [dict(sorted(each.items())) for each in rest.get("groups", ())] or None
    return {"host": site["host"], "pools": pools_of(site), **_amounts(allocation), **rest, **rules}
