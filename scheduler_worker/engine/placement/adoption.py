"""Allocations for what already runs. No rule can refuse them."""

import json
from collections.abc import Collection
from hashlib import blake2b

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.contract.instances import Adoption
from scheduler_worker.contract.patches import differences
from scheduler_worker.contract.requests import Spec
from scheduler_worker.engine.placement.adopted_hardware import held_by
from scheduler_worker.engine.placement.choice import pools_for, site_on
from scheduler_worker.engine.placement.demands import (
    check_group_rules,
    in_milli,
    stored_rules,
)
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import (
    HOST,
    PROJECT,
    Allocation,
    Site,
    is_unexplained,
    membership,
    pools_of,
    resources_of,
    set_priority,
)
from scheduler_worker.engine.state.hardware.counters import hold
from scheduler_worker.engine.state.world import World

_UNEXPLAINED = "unexplained"
_NO_RULES = Spec()
_KEPT = {"labels", "numa", "devices"}


def adopted(instance_id: str, vm: Adoption, world: World) -> Allocation:
    """Raises InvalidRequestError if the VM names what is not there, or misstates a group's rule."""
    fleet = world.fleet
    if vm.host not in fleet.hosts.rows:
        raise InvalidRequestError(f"host: there is no host {vm.host}")
    groups = [membership(group) for group in vm.groups]
    check_group_rules(vm.project, groups, world)
    old = world.instances.get(instance_id)
    resources = in_milli(vm.resources)
    nodes, devices = held_by(vm, resources, old["site"] if old else None, fleet)
    if emulators := sum(node.get("emulator", 0) for node in nodes):
        resources["pcpu"] = resources.get("pcpu", 0) + emulators
    demand = Demand(
        instance_id=instance_id,
        project=vm.project,
        resources=resources,
        groups=groups,
        strategy=world.policy.strategy,
    )
    pools = pools_for(vm.host, demand, fleet)
    if old and old["site"]["host"] == vm.host:
        # A repeat must not shift the VM to another pool because it has filled its own.
        pools |= {name: pool for name, pool in pools_of(old["site"]).items() if name in pools}
    for resource, pool in vm.pools.items():
        if pool not in fleet.pools.rows:
            raise InvalidRequestError(f"pools.{resource}: there is no pool {pool}")
        if resource not in vm.resources:
            raise InvalidRequestError(f"pools.{resource}: the VM has no such resource")
        if resource in demand.resources:
            pools[resource] = pool
    allocation = Allocation(
        project=vm.project, site=site_on(vm.host, demand, fleet, pools), running=True
    )
    if nodes or devices:
        hold(allocation["site"], nodes, devices)
    if groups:
        allocation["groups"] = groups
    if rules := stored_rules(_rules_of(vm, old)):
        allocation["rules"] = rules
    if old and not vm.model_fields_set & {"priority", "preemptible"}:
        set_priority(allocation, old.get("priority", 0), "preemptible" in old)
    else:
        set_priority(allocation, vm.priority, vm.preemptible)
    if vm.source:
        allocation["source"] = vm.source
    if vm.unexplained:
        if "preemptible" in allocation:
            raise InvalidRequestError("preemptible: unexplained usage cannot be stopped")
        if not demand.resources:
            raise InvalidRequestError("resources: unexplained usage must be of something")
        allocation["site"]["charges"] = {
            owner: rest
            for owner, amounts in allocation["site"]["charges"].items()
            if (rest := {name: each for name, each in amounts.items() if name != INSTANCES})
        }
    return allocation


def _rules_of(vm: Adoption, old: Allocation | None) -> Spec:
    """A source that knows no labels or `hardware` must not erase them, and free the VM of rules."""
    stored = Spec.model_validate_json(old["rules"]) if old and "rules" in old else _NO_RULES
    hardware = vm.hardware or stored
    fields = {name: getattr(vm, name) for name in Spec.model_fields}
    kept = {
        "labels": vm.labels or stored.labels,
        "numa": hardware.numa,
        "devices": hardware.devices,
    }
    return _NO_RULES.model_copy(update=fields | kept)


def says_the_same(old: Allocation, new: Allocation) -> bool:
    """Whether an adoption describes the VM as the ledger already has it."""
    return (
        old["site"]["charges"] == new["site"]["charges"]
        and old["site"].get("numa") == new["site"].get("numa")
        and all(old.get(each) == new.get(each) for each in ("groups", "priority", "preemptible"))
        and _same_rules(json.loads(old.get("rules", "{}")), json.loads(new.get("rules", "{}")))
    )


def _same_rules(old: Json, new: Json) -> bool:
    """An adoption that states no rules, but for those that it keeps, accepts the stored ones."""
    if new.keys() <= _KEPT:
        old = {key: value for key, value in old.items() if key in _KEPT}
    return not differences(old, new)


def is_filler(allocation: Allocation) -> bool:
    """Unexplained usage that an import worked out, rather than that someone adopted."""
    return is_unexplained(allocation) and "running" not in allocation


def filler_ids(owners: Collection[str], world: World) -> dict[str, str]:
    """By owner, the ID of its filler, or a free one. The world must have every instance."""
    held = world.instances
    ids = {o: name for name in held if is_filler(held[name]) for o in held[name]["site"]["charges"]}
    for owner in owners:
        name = f"{_UNEXPLAINED}:{owner.replace('/', ':')}"
        while owner not in ids and (len(name) > 255 or name in held):
            name = f"{_UNEXPLAINED}:{blake2b(name.encode()).hexdigest()}"
        ids.setdefault(owner, name)
    return {owner: ids[owner] for owner in owners}


def filler(
    filler_id: str, owner: str, reported: dict[str, float], world: World
) -> Allocation | None:
    """The part of an owner's reported usage that the ledger's VMs do not explain, if any."""
    table, name = world.fleet.table_of(owner), owner.partition("/")[2]
    if table is None or name not in table.rows:
        raise InvalidRequestError(f"usage is given for {owner.replace('/', ' ')}, which is unknown")
    old = world.instances.get(filler_id)
    before = resources_of(old["site"]) if old else {}
    rest = {}
    for resource, amount in in_milli(reported).items():
        explained = table.used(name, resource) - before.get(resource, 0)
        if amount > explained:
            rest[resource] = amount - explained
    if not rest:
        return None
    host = name if owner.startswith(HOST) else ""
    charges = {owner: rest, PROJECT + _UNEXPLAINED: rest}
    return Allocation(project=_UNEXPLAINED, site=Site(host=host, charges=charges))
