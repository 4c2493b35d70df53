"""Allocations for what already runs. No rule can refuse them."""

from hashlib import blake2b

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.instances import Adoption
from scheduler_worker.engine.placement.choice import pools_for, site_on
from scheduler_worker.engine.placement.demands import check_group_rules, in_milli, stored_rules
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import (
    HOST,
    PROJECT,
    Allocation,
    Site,
    membership,
    pools_of,
    resources_of,
)
from scheduler_worker.engine.state.world import World

FILLER = "unexplained:"
"""Starts the ID of an allocation that stands for imported usage which no VM explains."""


def adopted(instance_id: str, vm: Adoption, world: World) -> Allocation:
    """Raises InvalidRequestError if the VM names what is not there, or misstates a group's rule."""
    fleet = world.fleet
    if vm.host not in fleet.hosts.rows:
        raise InvalidRequestError(f"host: there is no host {vm.host}")
    groups = [membership(group) for group in vm.groups]
    check_group_rules(vm.project, groups, world)
    old = world.instances.get(instance_id)
    demand = Demand(
        instance_id=instance_id,
        project=vm.project,
        resources=in_milli(vm.resources),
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
    if groups:
        allocation["groups"] = groups
    if rules := stored_rules(vm):
        allocation["rules"] = rules
    return allocation


def says_the_same(old: Allocation, new: Allocation) -> bool:
    """Whether an adoption describes the VM as the ledger already has it."""
    return (
        old["site"]["charges"] == new["site"]["charges"]
        and old.get("groups") == new.get("groups")
        and new.get("rules") in (None, old.get("rules"))
    )


def filler_id(owner: str) -> str:
    name = FILLER + owner.replace("/", ":")
    return name if len(name) <= 255 else FILLER + blake2b(owner.encode()).hexdigest()


def filler(owner: str, reported: dict[str, float], world: World) -> Allocation | None:
    """The part of an owner's reported usage that the ledger's VMs do not explain, if any."""
    table, name = world.fleet.table_of(owner), owner.partition("/")[2]
    if table is None or name not in table.rows:
        raise InvalidRequestError(f"usage is given for {owner.replace('/', ' ')}, which is unknown")
    old = world.instances.get(filler_id(owner))
    before = resources_of(old["site"]) if old else {}
    rest = {}
    for resource, amount in in_milli(reported).items():
        explained = table.used(name, resource) - before.get(resource, 0)
        if amount > explained:
            rest[resource] = amount - explained
    if not rest:
        return None
    project = FILLER.rstrip(":")
    host = name if owner.startswith(HOST) else ""
    return Allocation(
        project=project, site=Site(host=host, charges={owner: rest, PROJECT + project: rest})
    )
