"""Each resource must be there, on the host or in one of its pools."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from scheduler_worker.contract.fields import from_milli
from scheduler_worker.contract.sizes import spell_beside
from scheduler_worker.engine.rules import supply
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Detail, Filter, Stage
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World


@dataclass(frozen=True)
class NoRoom(Detail):
    _resource: str
    needed: float
    available: float

    def __str__(self) -> str:
        return f"{spell_beside(self._resource, self.available, self.needed)} free"


@dataclass(frozen=True)
class TooSmall(NoRoom):
    at_most: float

    def __str__(self) -> str:
        most = spell_beside(self._resource, self.at_most, self.needed)
        return f"at most {most} for one VM" if self.at_most else "has none"


@dataclass(frozen=True)
class PoolsLow(NoRoom):
    pools_under_min_free: list[str]

    def __str__(self) -> str:
        return f"{', '.join(self.pools_under_min_free)} under min_free"


def _size_checks(demand: Demand, world: World) -> Iterator[Check]:
    """The host would hold the VM if it were empty."""
    fleet = world.fleet
    for resource, amount in demand.resources.items():
        passes = supply.largest(demand, resource, fleet) >= amount
        yield Check(resource, passes, partial(_detail, demand, resource, fleet), resource)


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    for resource, passes in zip(demand.resources, _masks(demand, world), strict=True):
        yield Check(resource, passes, partial(_detail, demand, resource, world.fleet), resource)


def _masks(demand: Demand, world: World) -> Iterator[Mask]:
    """The host has room now or, for what it lacks, one of its pools has."""
    fleet = world.fleet
    for resource, amount in demand.resources.items():
        passes = fleet.hosts.column(resource).has_room(amount)
        if resource in fleet.pools.resources:
            roomy = supply.pool_spare(demand, resource, fleet) >= amount
            passes = passes | supply.drawing_on(roomy, resource, fleet)
        yield passes


def _detail(demand: Demand, resource: str, fleet: Fleet, row: int) -> Detail:
    host, amount = fleet.hosts.names[row], demand.resources[resource]
    needed = from_milli(amount)
    available = from_milli(supply.spare(demand, resource, fleet).item(row))
    if (largest := supply.largest(demand, resource, fleet).item(row)) < amount:
        return TooSmall(resource, needed, available, from_milli(largest))
    pools = () if fleet.hosts.lists(host, resource) else fleet.properties[host].pools
    if low := [pool for pool in pools if resource in fleet.pools.low.get(pool, ())]:
        return PoolsLow(resource, needed, available, low)
    return NoRoom(resource, needed, available)


# One rule for each resource, checked in two stages.
SIZE_FILTER = Filter("resource", Stage.SIZE, _size_checks, only_explains=True)
FILTER = Filter("resource", Stage.ROOM, _checks, masks=_masks)
